"""Fail first: tries a plan's items on the base, where only its guards may hold."""

from collections.abc import Callable

from proofmill.evaluators.checks.environment import require_environment
from proofmill.evaluators.checks.items.check import check_items
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import ArtifactSink, Ledger
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.repository import Repository
from proofmill.tasks.plan.empty_checks import find_empty_checks
from proofmill.tasks.plan.model import Item, Plan

_BROKEN_TEST = ("SyntaxError", "IndentationError", "TabError", "it was not collected")


def _blames_the_plan(plan: Plan, key: str, ledger: Ledger) -> bool:
    """A locked file can never be mended, so a fault in one has to be found now."""
    locked = plan.files | plan.hidden_files
    files = [finding.file for finding in ledger.findings if finding.check == key]
    return all(file in locked for file in files)


def validate_plan_on_base(
    runtime: EvaluationRuntime,
    repository: Repository,
    base: str | None,
    plan: Plan,
    witness: ArtifactSink,
    is_known: Callable[[Item], bool] = lambda item: False,
) -> list[str]:
    """What makes the plan invalid, if anything does. Items known to be valid are not run."""
    if problems := find_empty_checks(plan):
        return problems
    tasks = [
        task.model_copy(update={"checklist": [i for i in task.checklist if not is_known(i)]})
        for task in plan.tasks
    ]
    unchanged = Change(repository, base, base or repository.empty_tree)
    environment = require_environment(runtime, unchanged.base)
    ledger = Ledger(witness)
    subject = EvaluationInput(unchanged, runtime.settings, plan, tasks)
    check_items(runtime, subject, environment, ledger, on_base=True)
    for item in subject.items:
        check = ledger.checks[item.key]
        if item.review:
            continue
        if check.summary.startswith(_BROKEN_TEST) and _blames_the_plan(plan, item.key, ledger):
            problems.append(f"The tests of {item.key} could never pass: {check.summary}")
        elif item.guard and check.status != "passed":
            problems.append(
                f"The guard {item.key} does not hold on the base ({check.summary}). "
                "Mend it, or drop `guard: true` if it describes new behaviour."
            )
        elif not item.guard and check.status == "passed":
            problems.append(
                f"The item {item.key} already passes on the base, so it cannot show that the work "
                "was done. Make it stricter, or mark it `guard: true`."
            )
    return problems
