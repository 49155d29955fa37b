"""What `build` may change in a workspace, and how it and the services report a failure."""

from contextlib import ExitStack, closing

import pytest

from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.env.app_requirements import AppRequirements, ServiceSpec
from proofmill.sandbox.env.environments import Environments
from proofmill.sandbox.env.python import install_plan
from proofmill.sandbox.env.python.install_plan import EnvironmentOverrides
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.exec.protocol import SandboxOptions
from proofmill.sandbox.git.tree import Tree
from support.backends import quickest

TREE = Tree().overlay(dict.fromkeys(["app.py", "bundle.js", "checks/expected.txt"], "committed"))


def is_test_file(path):
    return path.startswith("checks/")


@pytest.fixture
def make_workspace(monkeypatch):
    monkeypatch.setattr(install_plan, "_TOOLS", ())
    with ExitStack() as stack:
        backend = stack.enter_context(closing(open_backend(quickest(), print)))

        def make(on_failure=None, **settings):
            app = AppRequirements(**settings)
            environments = Environments(
                backend, EnvironmentOverrides(), None, print, app, test_files=lambda _: is_test_file
            )
            workspace = Workspace(
                backend,
                environments.provide(TREE),
                TREE,
                SandboxOptions(),
                app,
                is_test_file=is_test_file,
                on_failure=on_failure,
            )
            return stack.enter_context(closing(workspace))

        yield make


def test_a_build_may_renew_a_bundle_but_not_source_or_test_files(make_workspace):
    sandbox = make_workspace(build=f"printf built | tee {' '.join(TREE)}").fresh()

    assert sandbox.read("bundle.js") == b"built"
    assert sandbox.read("app.py") == sandbox.read("checks/expected.txt") == b"committed"


@pytest.mark.parametrize("setting", ["setup", "build"])
def test_no_command_of_the_settings_can_add_test_code(make_workspace, setting):
    removed = ["conftest.py", "x.pth", "checks/helper.py", "checks/helper.pyc"]
    kept = ["generated.py", "checks/data.json"]
    command = f"mkdir -p checks; touch {' '.join(removed + kept)}"

    sandbox = make_workspace(**{setting: [command] if setting == "setup" else command}).fresh()

    assert [path for path in removed + kept if sandbox.read(path) is not None] == kept


@pytest.mark.parametrize(
    ("settings", "step", "exit_code"),
    [
        ({"setup": ["no-such-program"]}, "setup", 127),
        ({"build": "no-such-program"}, "build", 127),
        ({"build": "echo exited with status 127; exit 3"}, "build", 3),
        ({"build": "sleep 60", "timeout": 0.2}, "build", None),
        ({"services": [ServiceSpec("db", "no-such-program", ready="false")]}, "services.db", 127),
        ({"services": [ServiceSpec("db", "sleep 60", prepare="exit 4")]}, "services.db", 4),
        (
            {"services": [ServiceSpec("db", "sleep 60", ready="no-such-program", timeout=0.2)]},
            "services.db",
            None,
        ),
    ],
)
def test_a_failure_gives_its_step_and_its_status(make_workspace, settings, step, exit_code):
    reported = []
    workspace = make_workspace(reported.append, **settings)

    workspace.fresh()

    assert [(failure.step, failure.exit_code) for failure in reported] == [(step, exit_code)]
    assert reported[0].program_missing == (exit_code == 127)
    assert workspace.failures == reported
