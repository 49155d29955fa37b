"""Judges the checklist. Hidden items run in sandboxes of their own, and give a status only."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from proofmill.evaluators.checks.items import (
    command_items,
    example_items,
    pytest_items,
    review,
    web_items,
)
from proofmill.evaluators.checks.items.checklist import ItemContext, ItemResult
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.runners.results import file_of
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import Finding, status_of
from proofmill.sandbox.env.environments import Environment
from proofmill.tasks.plan.model import Item, Plan

# Each gets all the items of its kind, and yields one judgement for each, in order.
JUDGES: dict[str, Callable[[ItemContext, Sequence[Item]], Iterator[ItemResult]]] = {
    "pytest": pytest_items.judge,
    "examples": example_items.judge,
    "command": command_items.judge,
    "http": web_items.judge,
    "browser": web_items.judge,
    "review": review.judge,
}


def due_items(subject: EvaluationInput) -> list[Item]:
    plan = subject.plan
    if plan is None:
        return []
    items = [*subject.items, *(_unnamed_hidden_tests(subject, plan) if subject.is_final else ())]
    return [item for item in items if subject.with_hidden or not plan.is_hidden(item)]


def _unnamed_hidden_tests(subject: EvaluationInput, plan: Plan) -> Iterator[Item]:
    named = {file_of(test) for item in plan.items for test in item.pytest or ()}
    if files := [
        p for p in plan.hidden_files if subject.sides.is_test_module(p) and p not in named
    ]:
        yield Item(key="hidden-tests", text="The plan's other hidden tests pass", pytest=files)


def check_items(
    runtime: EvaluationRuntime,
    subject: EvaluationInput,
    environment: Environment,
    ledger: Ledger,
    *,
    on_base: bool = False,
) -> None:
    plan = subject.plan
    if plan is None:
        return
    for hidden in (False, True):
        items = [item for item in due_items(subject) if plan.is_hidden(item) == hidden]
        scene = ItemContext(runtime, subject, plan, environment, ledger, items, hidden, on_base)
        with closing(scene):
            for judge in dict.fromkeys(JUDGES.values()):
                if batch := [item for item in items if JUDGES[item.kind] is judge]:
                    for item, judgement in zip(batch, judge(scene, batch), strict=True):
                        # A trial of the plan is shown to its author, who knows the hidden items.
                        told = (
                            _status_only(scene, item, judgement)
                            if hidden and not on_base
                            else judgement
                        )
                        ledger.record(item.key, told.summary, told.findings, told.status)


def _status_only(scene: ItemContext, item: Item, judgement: ItemResult) -> ItemResult:
    status = judgement.status or status_of(judgement.findings)
    if not judgement.findings:
        return ItemResult("a hidden check", status=status)
    account = "\n".join(found.model_dump_json(indent=2) for found in judgement.findings)
    finding = Finding(
        check=item.key,
        message=item.text,
        observed="a hidden check does not hold",
        evidence=scene.keep(f"{item.key}/findings.json", account),
        status="failed" if status == "failed" else "unresolved",
    )
    return ItemResult("a hidden check", [finding])
