"""Turn a pull request's criteria and approval into the evaluator's input and policy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from proofmill.evaluators.check_context import ArtifactSink
from proofmill.evaluators.codes import Code
from proofmill.evaluators.inputs import Approval, EvaluationInput, Policy, UntrustedPlan
from proofmill.evaluators.verdict import Note, Verdict, integrity_finding
from proofmill.harness.ci.approval_after_pushes import LabelApproval
from proofmill.harness.ci.checklist_source import Criteria
from proofmill.harness.config import SettingsLayers
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.run.assign_roles import find_item_reviewer
from proofmill.sandbox.git.change import Change
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.validate import ordered_tasks


@dataclass(frozen=True)
class PullChange:
    """A pull request's change, or an attempt to fix it, with all that it is evaluated by."""

    change: Change
    layers: SettingsLayers
    criteria: Criteria
    labels: Sequence[LabelApproval]
    approvals: Sequence[Approval]
    """From the labels and the setting `accept`. They cover the author's work, and not a fix."""
    flag_approvals: Sequence[Approval] = ()
    """From the workflow's --accept and --accept-test-changes."""
    edited_protected_plan: str | None = None
    """The path of a protected plan that was edited. It is withheld, so no check can see that."""

    def evaluation_input(self, plan: Plan | None) -> EvaluationInput:
        """Return the change with all the tasks of `plan`, and with that plan's settings."""
        if plan is None:
            return EvaluationInput(self.change, self.layers.settings())
        return EvaluationInput(self.change, self.layers.settings(plan), plan, ordered_tasks(plan))

    def policy(self, *, include_hidden: bool = True, notes: Sequence[Note] = ()) -> Policy:
        """Return the policy that goes with the input of the trusted plan."""
        findings = []
        path = self.edited_protected_plan
        if path:
            message = f"{path} is protected"
            findings.append(
                integrity_finding(
                    Code.PROTECTED_FILE_CHANGED, message, file=path, accept="protected"
                )
            )
        return Policy(
            include_hidden=include_hidden,
            tells_hidden_failures=False,  # An author can push any number of tries.
            approvals=[*self.flag_approvals, *self.approvals],
            integrity_findings=findings,
            notes=notes,
            untrusted_plan=self._untrusted_plan(),
            missing_criteria=self.criteria.missing,
        )

    def evaluate(
        self,
        context: RunContext,
        artifacts: ArtifactSink,
        *,
        include_hidden: bool = True,
        only_check: str | None = None,
        notes: Sequence[Note] = (),
        seconds_for_closest_tests: float = 0,
    ) -> Verdict:
        """Run the evaluator on the change, and return its verdict."""
        review = None
        if include_hidden:
            review = find_item_reviewer(context, self.criteria.plan, self.layers)
        inputs = self.evaluation_input(self.criteria.trusted_plan)
        policy = self.policy(include_hidden=include_hidden, notes=notes)
        policy = replace(
            policy, only_check=only_check, seconds_for_closest_tests=seconds_for_closest_tests
        )
        return context.evaluate(inputs, policy, artifacts, review)

    def _untrusted_plan(self) -> UntrustedPlan | None:
        plan = self.criteria.plan
        if plan is None or self.criteria.trusted_plan:
            return None
        # A planner's items have failed on the base. An author's may not have.
        counts_as_evidence = self.criteria.origin == "planner"
        return UntrustedPlan(plan, self.layers.settings(plan), counts_as_evidence)
