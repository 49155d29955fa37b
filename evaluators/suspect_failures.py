"""Finds the items that seem to fail on the base for a reason which no task will change.

A goal must name all that its checks rely on. So an item is suspect if it stops, before it has
checked anything, at something that no goal names.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from proofmill.evaluators.check_context import CheckResult
from proofmill.evaluators.codes import Code
from proofmill.evaluators.runners.results import any_selects
from proofmill.evaluators.web.step_runner import describe_step
from proofmill.tasks.plan.model import Item, Plan
from proofmill.tasks.plan.steps import AnyStep, Element, Expectation, RequestStep
from proofmill.tasks.plan.validate import ordered_tasks

APP = "app"
"""The subject of an app that does not start."""

# What Python and pytest print for a name that they cannot find.
_MISSING_NAME = re.compile(
    r"(?:No module named|cannot import name|NameError: name|fixture) '([\w.]+)'"
)
_NAMING_FIELDS = {
    "name",
    "label",
    "placeholder",
    "text",
    "test_id",
    "has_text",
    "contains",
    "equals",
}


@dataclass(frozen=True)
class SuspectFailure:
    """A failure on the base that the plan's author has to mend or explain."""

    subject: str
    """What failed: `APP`, a flow's name, or the item's key."""
    item: str
    reason: str


def find_suspect_failures(plan: Plan, results: Mapping[str, CheckResult]) -> list[SuspectFailure]:
    """Return the suspect failures among the results on the base, one for an item at most."""
    suspects = []
    goals = ""
    for task in ordered_tasks(plan):
        goals += f"{task.goal}\n"
        for item in task.checklist:
            result = results.get(item.key)
            if result is None or result.status == "passed" or item.guard:
                continue
            suspect = _suspect_of(plan, item, result, goals)
            if suspect:
                suspects.append(suspect)
    return suspects


def _suspect_of(plan: Plan, item: Item, result: CheckResult, goals: str) -> SuspectFailure | None:
    if result.code == Code.APP_NOT_STARTED:
        return SuspectFailure(APP, item.key, "The app does not start.")
    if item.http or item.browser:
        return _suspect_step(plan, item, result, goals)
    if item.command:
        return None
    reason = next(_test_problems(item, result, goals), None)
    if reason is None:
        return None
    return SuspectFailure(item.key, item.key, reason)


def _test_problems(item: Item, result: CheckResult, goals: str) -> Iterator[str]:
    """Yield what kept the item's tests or examples from reaching the code that they check."""
    for finding in result.findings:
        for name in _MISSING_NAME.findall(finding.observed or ""):
            if not _is_named_as_code(name.rpartition(".")[2], goals):
                yield f"It needs `{name}`, which does not exist, and which no goal names."
    for run in result.test_runs[:1]:
        for test, outcome in run.tests.items():
            if not any_selects(item.pytest or (), test):
                continue
            if outcome.outcome == "skipped":
                yield f"{test} is skipped, and a skipped test never counts as passed."
            elif outcome.in_setup and not _MISSING_NAME.search(outcome.message):
                yield f"{test} fails in its set-up, before it checks anything."


def _suspect_step(plan: Plan, item: Item, result: CheckResult, goals: str) -> SuspectFailure | None:
    """Judge the step that failed. The item's last step, and its own `expect`s, are its check."""
    steps = plan.steps(item)
    index = result.failed_step
    if index is None or index == len(steps) - 1:
        return None
    step = steps[index]
    if any(_is_named(name, goals) for name in _names_in(step)):
        return None
    reason = f"It stops at `{describe_step(step)}`, and no goal names that element or path."
    flow_of_step = [name for name in item.given for _ in plan.flows[name]]
    if index < len(flow_of_step):
        return SuspectFailure(flow_of_step[index], item.key, reason)
    if not isinstance(step, RequestStep) and step.expect:
        return None
    return SuspectFailure(item.key, item.key, reason)


def _names_in(step: AnyStep) -> list[str]:
    """Return the words by which a goal could refer to the step's page or element."""
    if isinstance(step, RequestStep):
        return _last_segment(step.path)
    if step.goto:
        return _last_segment(step.goto)
    element = getattr(step, step.action)
    if not isinstance(element, Element):
        return [step.action]
    if isinstance(element, Expectation) and element.url:
        return _last_segment(element.url)
    names = list(element.model_dump(include=_NAMING_FIELDS, exclude_none=True).values())
    return names or re.findall(r"[\w-]+", element.css or element.role or "")[-1:]


def _last_segment(address: str) -> list[str]:
    """Return the last part of a path that is no id, with its slash."""
    path = re.split(r"[?#]", address)[0]
    parts = [part for part in path.split("/") if part and not part.isdigit() and "$" not in part]
    return [f"/{part}" for part in parts[-1:]] or ["/"]


def _is_named_as_code(name: str, goals: str) -> bool:
    """Return whether the goals hold a Python name. A plain word counts only if written as code."""
    if not re.fullmatch(r"[a-z]+", name):
        return _is_named(name, goals)
    return bool(re.search(rf"[`./]{name}\b|\b{name}(?:[`(/]|\.\w)", goals, re.ASCII))


def _is_named(name: str, goals: str) -> bool:
    """Return whether the goals hold the name, and not merely as part of a longer word."""
    words = r"\s+".join(re.escape(word) for word in name.split())
    # Only in ASCII: other scripts have no spaces between their words.
    before = r"(?<!\w)" if re.match(r"\w", name, re.ASCII) else ""
    return bool(words and re.search(rf"{before}{words}(?!\w)", goals, re.ASCII))
