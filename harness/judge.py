"""Has the evaluator judge one attempt of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from proofmill.evaluators.checks import environment, integrity
from proofmill.evaluators.context import ArtifactSink
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.legacy import LedgerReview, evaluate_with_ledger
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import Check, Finding, Status, Verdict
from proofmill.harness.roles.generator_attempt import AttemptContext
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.git.change import Change


@dataclass(frozen=True)
class Judge:
    runtime: EvaluationRuntime
    base: str | None
    accept_test_changes: bool
    doubt: str | None
    """What keeps `integrity` from passing, whatever the generator does."""
    is_on: bool = field(default=True, kw_only=True)
    blocked: Mapping[str, Finding] = field(default_factory=dict, kw_only=True)
    review: LedgerReview | None = field(default=None, kw_only=True)

    def __call__(
        self,
        brief: AttemptContext,
        tree: str,
        ignored: Sequence[str],
        witness: ArtifactSink,
        with_hidden: bool,
    ) -> Verdict:
        if not self.is_on:
            return unjudged(brief)
        subject = EvaluationInput(
            Change(brief.progress.repository, self.base, tree),
            self.runtime.settings,
            brief.plan,
            brief.due,
            self.accept_test_changes,
            with_hidden,
            task_start=brief.progress.base,
            ignored_files=ignored,
        )
        # The generator's own trial is spared a doubt that it can do nothing about.
        ledger = _DoubtingLedger(witness, self.doubt if with_hidden else None, self.blocked)
        try:
            # Nor does it reach the reviewer, who could then be asked until it agrees.
            return evaluate_with_ledger(
                self.runtime, subject, ledger, self.review if with_hidden else None
            )
        except InstallPlanError as error:
            # The settings fitted the base, so it is the attempt that removed what they name.
            return _uninstallable(subject, str(error), witness)


def unjudged(brief: AttemptContext) -> Verdict:
    keys = [item.key for task in brief.due for item in task.checklist]
    checks = [Check(key=key, status="not_run", summary="this run has no judge") for key in keys]
    return Verdict(outcome="unresolved", checks=checks)


class _DoubtingLedger(Ledger):
    """Leaves unresolved what only a person can settle, so that no attempt is spent on it."""

    def __init__(
        self, witness: ArtifactSink, doubt: str | None, blocked: Mapping[str, Finding]
    ) -> None:
        super().__init__(witness)
        self._doubt = doubt
        self._blocked = blocked

    def record(
        self, key: str, summary: str, findings: Sequence[Finding] = (), status: Status | None = None
    ) -> None:
        if key == integrity.KEY and self._doubt and not findings:
            summary, status = self._doubt, "unresolved"
        if key in self._blocked:
            summary, findings, status = "blocked: the item is in doubt", [self._blocked[key]], None
        super().record(key, summary, findings, status)


def _uninstallable(subject: EvaluationInput, why: str, witness: ArtifactSink) -> Verdict:
    message = "The change's dependencies cannot be installed"
    failed = Check(key=environment.KEY, status="failed", summary=message)
    witness.checked(failed)
    others = [*(item.key for item in subject.items), *subject.settings.checks.names, integrity.KEY]
    return Verdict(
        outcome="failed",
        checks=[failed, *(Check(key=k, status="not_run", summary="did not run") for k in others)],
        findings=[Finding(check=failed.key, message=message, observed=why)],
    )
