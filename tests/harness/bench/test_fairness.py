"""Neither an agent nor a suite gets more than its due."""

from importlib.metadata import version
from pathlib import Path

import pytest

from proofmill.harness.bench.grading.grader import open_grader
from proofmill.harness.bench.runner import extended
from proofmill.harness.bench.store import Manifest
from proofmill.harness.bench.trial import Trial, Versions
from proofmill.harness.bench.trial_job import TrialJob, perform
from proofmill.harness.bench.trial_repo import open_start, starting_files
from proofmill.harness.bench.variants import Variant
from proofmill.tasks.benchmark.load import load_suite
from proofmill.tasks.benchmark.model import BenchTask, NamedTests, TaskFile, TreeEdit
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import AgentSettings
from support.backends import quickest
from support.repos import git, make_repo, write
from support.runs import by_iteration, put
from support.suites import NO_TOOLS, make_task, problem, write_rows


def tried(task, command, strategy):
    program = AgentSettings(command=command) if command else None
    entrant = Variant(agent="nop", strategy=strategy, program=program, version="")
    versions = Versions(task="", grading="", agent="", proofmill=version("proofmill"))
    trial = Trial(task=task.name, entrant="e", repeat=1, versions=versions)
    flags = {"sandbox": quickest(), "review": False, "max_revisions": 0}
    flags["checks"] = {name: {"enabled": False} for name in ("pytest", "mypy", "ruff")}
    return perform(TrialJob(task, entrant, trial, flags, TreeEdit())).trial


def test_giving_up_after_a_failed_attempt_is_a_failure(tmp_path):
    (task,) = load_suite(str(make_task(tmp_path / "task")))
    trial = tried(task, by_iteration(put("double.sh", "echo 1"), "exit 1"), "no-review")
    assert (trial.status, trial.played.stop) == ("unresolved", "error")


def test_a_public_task_keeps_its_starts_dependencies(tmp_path):
    (task,) = load_suite(str(write_rows(tmp_path / "suite.jsonl", [problem(1)])))
    # Read as dependencies, this would fail the attempt for `environment`.
    trial = tried(task, put("pyproject.toml", "[unreadable"), "best-of-1")
    assert (trial.error, trial.played.outcome) == (None, "unresolved")


def test_a_check_that_the_reference_fails_blames_nobody(tmp_path):
    row = problem(1, "import absent\ndef check(f): pass\n")
    (task,) = load_suite(str(write_rows(tmp_path / "suite.jsonl", [row])))
    trial = tried(task, None, "single")
    assert trial.status == "error"
    assert "No module named 'absent'" in trial.error


@pytest.mark.thorough
def test_an_object_that_equals_everything_passes_no_named_tests(tmp_path):
    def source(text):
        return {"calc.py": TaskFile(text.encode())}

    test = TaskFile(b"from calc import one\n\ndef test_one():\n    assert one() == 1\n")
    start = source("def one():\n    return 0\n") | {"test_calc.py": test}
    named = NamedTests(("test_calc.py::test_one",), (), b"")
    task = BenchTask(
        "t", "t", "t", "t", start, named, TreeEdit(source("def one():\n    return 1\n"))
    )
    trick = "class A:\n    def __eq__(self, other):\n        return True\n\none = A\n"
    with (
        open_start(task, tmp_path) as opened,
        open_grader(task, opened, {"sandbox": quickest()}) as grader,
    ):
        grade = grader.tree(opened.edited(TreeEdit(source(trick))), tmp_path)
    assert (grade.passed, grade.failed) == (False, ["integrity"])
    assert "match anything" in grade.tampering[0]


@pytest.mark.parametrize("name", ["spec.md", "patch", "wrong/other", "solution.patch"])
def test_a_suite_follows_no_link_out_of_itself(tmp_path, name):
    write(tmp_path, {"private/key": "secret"})
    link = make_task(tmp_path / "suite/task") / name
    link.unlink(missing_ok=True)
    link.symlink_to(tmp_path / ("private/key" if Path(name).suffix else "private"))
    with pytest.raises(InputError, match="leads out of the suite"):
        load_suite(str(tmp_path / "suite"))


def test_a_start_outside_the_suite_needs_leave_and_never_holds_the_suite(tmp_path):
    suite = make_task(tmp_path / "suite/task").parent
    commit = git(make_repo(tmp_path, {"proofmill.toml": NO_TOOLS}), "rev-parse", "HEAD")

    def load(repo, commit, repos):
        make_task(suite / "task", manifest=f'repo = "{repo}"\ncommit = "{commit}"\n')
        return load_suite(str(suite), repos=repos)[0]

    assert list(starting_files(load("../..", commit, tmp_path))) == ["proofmill.toml"]
    for given, message in (
        (("../..", commit, None), "outside the suite"),
        (("repo", commit, None), "top of a git repository"),
        (("../..", "main", tmp_path), "as a hash"),
    ):
        with pytest.raises(InputError, match=message):
            load(*given)


def test_only_equal_terms_are_compared():
    def design(agent, usd, **conditions):
        terms = {"max_usd": usd, "roles": {"generator": {"model": agent}}}
        entrant = Variant(agent=agent, strategy="loop", version="", terms=terms)
        return Manifest(suite="s", entrants=[entrant], conditions=conditions)

    assert len(extended(design("a", 1), design("b", 1)).entrants) == 2
    for other in (design("b", 50), design("b", 1, timeout=9)):
        with pytest.raises(InputError, match="other caps, roles or settings"):
            extended(design("a", 1), other)
