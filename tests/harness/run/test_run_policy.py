"""A run with an injected generator, under the policies that `bench` uses."""

from dataclasses import dataclass, field

from proofmill.harness.config import Options
from proofmill.harness.run import runner
from proofmill.harness.run.request_and_manifest import RunPolicy, RunSpec
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.tasks.plan.io import plan_from_data
from support.backends import quickest
from support.runs import holds, plan_of, task


@dataclass
class WritesFiles:
    """A generator that adds files, and asks for the visible checks first."""

    files: dict[str, str]
    self_checks: list[str] = field(default_factory=list)

    def attempt(self, attempt):
        changes = CollectedChanges(attempt.progress.tree.overlay(self.files))
        self.self_checks.append(attempt.run_visible_checks(attempt, changes).outcome)
        return changes


def build(repo, generator, plan=None, **policy):
    source = plan_from_data(plan or plan_of(task("a")))
    spec = RunSpec(source, generator=generator, policy=RunPolicy(**policy))
    return runner.run(Options(repo, flags={"sandbox": quickest()}), spec, lambda event: None)


def test_a_ready_generator_needs_no_model(repo):
    generator = WritesFiles({"a": ""})

    assert (build(repo, generator).outcome, generator.self_checks) == ("passed", ["passed"])


def test_without_self_checks_only_the_final_evaluation_runs(repo):
    generator = WritesFiles({"a": ""})

    result = build(repo, generator, self_check=False)

    assert (result.outcome, generator.self_checks) == ("passed", ["unresolved"])


def test_without_evaluation_the_first_attempt_is_kept_and_does_not_pass(repo):
    always_true = plan_of(task("a", holds("idle", "true")))

    result = build(repo, WritesFiles({"b": ""}), always_true, evaluate=False, validate_plan=False)

    assert (result.outcome, result.stop, result.iterations) == ("unresolved", "done", 1)
    assert result.commit is not None


def test_a_pinned_environment_installs_nothing_that_an_attempt_declares(repo):
    generator = WritesFiles({"a": "", "requirements.txt": "./no-such-folder\n"})

    assert build(repo, generator, pin_environment=True, self_check=False).outcome == "passed"
