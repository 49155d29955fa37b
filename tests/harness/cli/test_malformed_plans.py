"""A malformed plan exits 2 with nothing run."""

import json
import signal

import pytest
from typer.testing import CliRunner

from proofmill.harness.cli.app import app
from support.malformed_plans import OTHER_ERRORS, SCHEMA_ERRORS
from support.repos import make_repo
from support.runs import CALC, everything_in, model_service, plan_of, task

MALFORMED = SCHEMA_ERRORS | OTHER_ERRORS


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return make_repo(tmp_path_factory.mktemp("malformed") / "repo", CALC)


@pytest.fixture(scope="module")
def service():
    with model_service() as started:
        yield started


@pytest.fixture
def invoke(repo, service, tmp_path, monkeypatch):
    """In this process, since a new one for each plan would cost a minute in all."""
    opened = []

    def open_backend(*_):
        opened.append(True)
        raise KeyboardInterrupt

    monkeypatch.setattr("proofmill.harness.record.run_context.open_backend", open_backend)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def invoke(command, text):
        (tmp_path / "plan.yaml").write_text(text)
        args = [command, "--plan", str(tmp_path / "plan.yaml"), "--repo", str(repo), "--json"]
        return CliRunner().invoke(app, args, env=service[1]), opened

    return invoke


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize("kind", MALFORMED)
def test_it_is_refused_with_nothing_run(invoke, repo, service, kind, command):
    text, message = MALFORMED[kind]
    before, requests = everything_in(repo, but=[".git/objects"]), len(service[0].requests)

    done, opened = invoke(command, text)

    assert done.exit_code == 2
    assert message in json.loads(done.stdout)["error"]
    assert (opened, len(service[0].requests)) == ([], requests)
    assert everything_in(repo, but=[".git/objects"]) == before  # No branch, and no record.


def test_a_valid_plan_does_reach_the_sandbox(invoke):
    done, opened = invoke("run", json.dumps(plan_of(task("a"))))
    assert (done.exit_code, opened) == (130, [True])
