"""Whole trials: which endings count against the agent, and which do not."""

from importlib.metadata import version

from proofmill.harness.bench.jobs import TrialJob
from proofmill.harness.bench.run_and_grade_trial import run_trial_job
from proofmill.harness.bench.trial_record import Trial, TrialVersions
from proofmill.harness.bench.variants import Variant
from proofmill.tasks.benchmark.load import load_suite
from proofmill.tasks.benchmark.model import TreeEdit
from proofmill.tasks.settings.model import AgentSettings
from support.backends import quickest
from support.runs import by_iteration, put
from support.suites import make_task, problem, write_rows


def run_trial(task, command, strategy):
    program = AgentSettings(command=command) if command else None
    variant = Variant(agent="nop", strategy=strategy, program=program, version="")
    versions = TrialVersions(task="", grading="", agent="", proofmill=version("proofmill"))
    trial = Trial(task=task.name, variant="e", repeat=1, versions=versions)
    flags = {"sandbox": quickest(), "review": False, "max_revisions": 0}
    flags["checks"] = {name: {"enabled": False} for name in ("pytest", "mypy", "ruff")}
    return run_trial_job(TrialJob(task, variant, trial, flags, TreeEdit())).trial


def test_giving_up_after_a_failed_attempt_is_a_failure(tmp_path):
    (task,) = load_suite(str(make_task(tmp_path / "task")))
    trial = run_trial(task, by_iteration(put("double.sh", "echo 1"), "exit 1"), "no-review")
    assert (trial.status, trial.result.stop) == ("unresolved", "error")


def test_a_public_task_keeps_its_starting_dependencies(tmp_path):
    (task,) = load_suite(str(write_rows(tmp_path / "suite.jsonl", [problem(1)])))
    # Read as dependencies, this would fail the attempt for `environment`.
    trial = run_trial(task, put("pyproject.toml", "[unreadable"), "best-of-1")
    assert (trial.error, trial.result.outcome) == (None, "unresolved")


def test_a_check_that_the_reference_fails_is_an_error(tmp_path):
    row = problem(1, "import absent\ndef check(f): pass\n")
    (task,) = load_suite(str(write_rows(tmp_path / "suite.jsonl", [row])))
    trial = run_trial(task, None, "single")
    assert trial.status == "error"
    assert "No module named 'absent'" in trial.error
