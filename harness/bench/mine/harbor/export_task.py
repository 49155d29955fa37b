"""Turns a mined task into the files of a Harbor task.

Only environment/ goes into the image. Harbor copies tests/ and solution/ in when it needs them.
"""

import json
import re
import shlex
import tempfile
from collections.abc import Mapping
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomlkit
from jinja2 import Environment as Jinja
from jinja2 import FileSystemLoader, StrictUndefined

from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.harness.bench.grading.grader import open_grader
from proofmill.harness.bench.grading.own_runners import has_own_runner
from proofmill.harness.bench.grading.run_task_tests import NoTestEnvironment, TaskTests
from proofmill.harness.bench.mine.candidates import SkipCommit
from proofmill.harness.bench.mine.harbor.container import (
    TESTER,
    VENV,
    WORK,
    read_pins,
    unexportable_settings,
)
from proofmill.harness.bench.mine.harbor.verifier_files import verifier_data
from proofmill.harness.bench.trial_repo import open_trial_repo
from proofmill.sandbox.env.build_backend import VERSION_VARIABLES
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.benchmark.harbor import INSTRUCTION_FILE
from proofmill.tasks.benchmark.model import (
    EXECUTABLE,
    BenchTask,
    NamedTests,
    TaskFile,
    TaskFiles,
    TreeEdit,
)
from proofmill.tasks.benchmark.task_manifest import MANIFEST
from proofmill.tasks.settings.model import Settings

_TEMPLATES = Path(__file__).parent / "templates"
_SCHEMA_VERSION = "1.4"
_AGENT_SECONDS = 3600.0
_BUILD_SECONDS = 1800.0
_SPARE_SECONDS = 60.0


def export_task(task: BenchTask, start: Tree, sandbox: str | None) -> TaskFiles:
    """Return the task's files, or raise SkipCommit. Its environment is still in the cache."""
    grading = task.grading
    assert isinstance(grading, NamedTests), "a mined task is graded by named tests"
    with (
        tempfile.TemporaryDirectory(prefix="proofmill-export-") as scratch,
        open_trial_repo(task, Path(scratch)) as repo,
        open_grader(task, repo, {"sandbox": sandbox}) as grader,
    ):
        runtime = grader.context.runtime
        settings = runtime.settings
        unexportable = unexportable_settings(settings)
        if unexportable:
            raise SkipCommit("export", f"its settings have {unexportable}")
        test_changes = repo.changes_by(TreeEdit(patch=grading.patch))
        task_tree = repo.base.overlay(test_changes)
        if has_own_runner(task_tree):
            raise SkipCommit("export", "its tests do not run under pytest")
        try:
            with closing(TaskTests(runtime, repo.base, repo.base, test_changes)) as task_tests:
                environment = task_tests.environment
        except NoTestEnvironment as error:
            raise SkipCommit("environment", str(error)) from None
        verifier, test_files = verifier_data(repo.base, task_tree, grading, environment, settings)
        files = _environment_files(runtime, environment, start)

    instruction = f"Make this change to the repository in `{WORK}`.\n\n{task.spec}"
    return files | {
        INSTRUCTION_FILE: _text(instruction),
        MANIFEST: _text(_manifest(task, verifier, settings)),
        "solution/solution.patch": TaskFile(task.solution.patch),
        "solution/solve.sh": _render("solve.sh"),
        "tests/test.sh": _render("test.sh"),
        "tests/install.sh": files["environment/install.sh"],
        "tests/verify.py": _text(inside_source(f"{__package__}.inside", "verify")),
        "tests/verifier.json": _text(json.dumps(verifier, indent=1) + "\n"),
        "tests/files.tar": TaskFile(test_files),
    }


def _environment_files(
    runtime: EvaluationRuntime, environment: Environment, start: Tree
) -> dict[str, TaskFile]:
    settings = runtime.settings
    pins = read_pins(runtime, environment)
    packages = []
    editable_packages = []
    for path in sorted(environment.install_plan.local):
        packages.append(f"./{path}")
        if path not in start:  # It is a folder.
            editable_packages.append("--editable")
        editable_packages.append(f"./{path}")
    build_commands: list[str] = []
    if settings.build is not None:
        build_commands = [settings.build]
    elif environment.statements.steps:
        build_commands = list(environment.statements.steps.value)

    values = {
        "python": environment.installed.python,
        "version": environment.version,
        "version_variables": VERSION_VARIABLES,
        "uv": version("uv"),
        "system_packages": sorted(settings.system_packages),
        "locales": environment.install_plan.locales,
        "variables": _dockerfile_variables(settings.env),
        "packages": packages,
        "editable_packages": editable_packages,
        "build_commands": build_commands,
    }
    files = {
        "Dockerfile": _render("Dockerfile", **values),
        "install.sh": _render("install.sh", **values),
        "requirements.txt": _text("".join(f"{line}\n" for line in pins.tests)),
        "build-requirements.txt": _text("".join(f"{line}\n" for line in pins.build)),
        **{f"repo/{path}": TaskFile(entry.fetch(), entry.mode) for path, entry in start.items()},
    }
    return {f"environment/{path}": file for path, file in files.items()}


def _dockerfile_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Return those that fit on a line of ENV, quoted. The verifier gets all of them anyway."""
    return {
        name: '"' + re.sub(r'(["$\\])', r"\\\1", value) + '"'
        for name, value in variables.items()
        if name.isidentifier() and value.isprintable()
    }


def _manifest(task: BenchTask, verifier: Mapping[str, Any], settings: Settings) -> str:
    test_seconds = verifier["test_seconds"] * len(verifier["processes"])
    return tomlkit.dumps(
        {
            "schema_version": _SCHEMA_VERSION,
            "metadata": {"title": task.title, "proofmill": version("proofmill"), **task.origin},
            "agent": {"timeout_sec": _AGENT_SECONDS},
            "verifier": {
                "timeout_sec": verifier["install_seconds"] + test_seconds + _SPARE_SECONDS
            },
            "environment": {
                "build_timeout_sec": _BUILD_SECONDS,
                "memory_mb": int(settings.limits.memory) // 2**20,
            },
        }
    )


def _render(name: str, **values: object) -> TaskFile:
    jinja = Jinja(
        loader=FileSystemLoader(_TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters["quote"] = shlex.quote
    text = jinja.get_template(f"{name}.jinja").render(work=WORK, venv=VENV, tester=TESTER, **values)
    if name.endswith(".sh"):
        return TaskFile(text.encode(), EXECUTABLE)
    return _text(text)


def _text(text: str) -> TaskFile:
    return TaskFile(text.encode())
