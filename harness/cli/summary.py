"""The closing report: the outcome, why, what was not checked, and what to do next."""

import json
import math
import re
import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from proofmill.evaluators.critique import describe_group, group_by_cause
from proofmill.evaluators.text import clip, join_truncated, pluralize
from proofmill.harness.record.outcome import REPORT_FILE
from proofmill.harness.record.result import PlanRevision, Result, Usage
from proofmill.harness.report.terminal import STYLES, Screen
from proofmill.tasks.plan.model import Plan

if TYPE_CHECKING:
    from proofmill.harness.run.resume import Listed

CommandOutput = tuple[int, object]
"""A command's exit code, and the document that --json prints."""
_FINDINGS_SHOWN = 10
_LINES_SHOWN = 15
_CAP_TO_RAISE = re.compile(r"(--max-\w+) a new total, above ([\d.]+\d|\d)")
_STOPS = {
    "iteration_cap": "Stopped at the iteration cap (--max-iterations).",
    "cycle": "Stopped: an attempt repeated one that had already been judged.",
    "blocked": "Blocked: an item was found wrong.",
    "interrupted": "Interrupted.",
}


def cost(spent: Usage, replayed: bool) -> str:
    tokens = spent.input_tokens + spent.cache_read_tokens + spent.cache_write_tokens
    if not tokens:
        return ""
    if replayed:
        return "nothing spent (replayed replies)"
    price = "price unknown" if spent.usd is None else f"${spent.usd:.2f}"
    return f"{price}, {tokens:,} tokens in, {spent.output_tokens:,} out"


def show_plan(screen: Screen, plan: Plan) -> None:
    for task in plan.tasks:
        screen.line()
        screen.entry((task.key, "bold"), ": ", text=task.goal.strip())
        for item in task.checklist:
            marks = [item.kind, *["hidden"] * plan.is_hidden(item), *["guard"] * item.guard]
            screen.entry("  - ", text=f"{item.text} ({', '.join(marks)})")
    stated = plan.settings.model_dump(mode="json", exclude_unset=True) if plan.settings else {}
    settings = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in stated.items()]
    _show_list(screen, "Its settings (`setup` gets the network)", settings, most=len(settings))
    _show_assumptions(screen, plan.assumptions)
    _show_list(screen, "Left open", [f"{key}: {text}" for key, text in plan.open.items()])
    _show_list(screen, "Existing tests that it retires", plan.retires, most=len(plan.retires))


def ending_with(screen: Screen, result: Result, repo: Path | None = None) -> CommandOutput:
    show_result(screen, result, repo if repo != Path() else None)
    return result.exit_code, result.model_dump(mode="json")


def show_result(screen: Screen, result: Result, repo: Path | None = None) -> None:
    screen.idle()
    _show_findings(screen, result)
    _show_list(screen, "Not checked", result.not_checked)
    _show_list(screen, "Notes", result.notes)
    _show_assumptions(screen, result.assumptions)
    _show_list(screen, "Revisions of the plan", [_revision(made) for made in result.revisions])
    if result.error:
        screen.line("\n", result.error)
    screen.line("\n", (result.outcome.upper(), STYLES[result.outcome]), _headline(result))
    if any(f.check == "integrity" and f.status == "unresolved" for f in result.findings):
        how = "give the label " if result.command == "pr" else "pass --"
        screen.line(f"If what `integrity` names is intended, {how}accept-test-changes.")
    if result.owner and result.outcome == "unresolved":
        screen.line(f"The decision is {result.owner}'s.")
    if spent := cost(result.usage, result.replayed):
        screen.line(f"Cost: {spent}.")
    where = "" if repo is None else f" --repo {shlex.quote(str(repo))}"
    if result.record:
        screen.line(f"Record: {result.record}")
        report = Path(result.record, REPORT_FILE)
        retry = f"not written. To try again: proofmill report {result.run}{where}"
        screen.line(f"Report: {report if report.is_file() else retry}")
    if result.branch:
        _show_branch(screen, result, "git" if repo is None else f"git -C {shlex.quote(str(repo))}")
    if result.can_resume:
        screen.line(f"\nTo go on: proofmill resume {result.run}{where}{_more_room(result)}")
    elif result.stop == "cycle" and result.command == "run":
        screen.line(f"\nTo go on, give a hint: proofmill resume {result.run}{where} --note TEXT")
    elif result.stop == "blocked" and result.record:
        plan = Path(result.record, f"plan-{result.plan_revision}.yaml")
        screen.line(f"\nTo go on, mend a copy of {plan}, and pass it to `proofmill run --plan`.")


def _show_assumptions(screen: Screen, assumptions: dict[str, str]) -> None:
    _show_list(screen, "Assumed", [f"{asked}: {said}" for asked, said in assumptions.items()])


def _revision(made: PlanRevision) -> str:
    files = f"plan-{made.revision - 1}.yaml with plan-{made.revision}.yaml"
    waits = f" It weakens {join_truncated(made.weakens)}: compare {files} in the record."
    return f"{made.revision}: {made.reason}{waits if made.waits else ''}"


def _more_room(result: Result) -> str:
    if result.stop == "iteration_cap":
        return f" --max-iterations {2 * max(task.iterations for task in result.tasks)}"
    if result.stop == "budget" and (cap := _CAP_TO_RAISE.search(" ".join(result.notes))):
        return f" {cap[1]} {math.ceil(2 * float(cap[2])) or 1}"
    is_waiting = any(made.waits for made in result.revisions)
    return " --accept-revision" if is_waiting and result.stop == "done" else ""


def show_runs(screen: Screen, runs: list["Listed"]) -> None:
    width = max((len(listed.result.run or "") for listed in runs), default=0)
    for listed in runs:
        result, outcome = listed.result, listed.result.outcome
        describe_group = [
            result.command,
            result.stop != "done" and not listed.running and result.stop,
        ]
        describe_group += [result.iterations > 0 and pluralize(result.iterations, "iteration")]
        screen.line(
            f"{result.run:<{width}}  {listed.started.astimezone():%Y-%m-%d %H:%M}  ",
            ("running   ", "bold") if listed.running else (f"{outcome:<10}", STYLES[outcome]),
            "  " + ", ".join(fact for fact in describe_group if fact),
        )
    if not runs:
        screen.line("This repository has no runs yet.")


def _headline(result: Result) -> str:
    parts = [_STOPS.get(result.stop, "")]
    if result.iterations:
        passed = sum(task.status == "passed" for task in result.tasks)
        tasks = f"{passed} of {pluralize(len(result.tasks), 'task')} passed"
        parts.append(f"{tasks}, in {pluralize(result.iterations, 'iteration')}.")
        if waiting := [task.key for task in result.tasks if task.status == "not_run"]:
            parts.append(f"Not built: {', '.join(waiting)}.")
    if result.requirements:
        supported = sum(r.status == "supported" for r in result.requirements)
        parts.append(
            f"{supported} of {pluralize(len(result.requirements), 'requirement')} supported."
        )
    return "".join(f"  {part}" for part in parts if part)


def _show_findings(screen: Screen, result: Result) -> None:
    groups = group_by_cause(result.findings)
    for group in groups[:_FINDINGS_SHOWN]:
        first = group[0]
        screen.line("\n", (f"[{first.check}] ", STYLES[first.status]), (first.message, "bold"))
        told = describe_group(group) | ({"Evidence": first.evidence} if first.evidence else {})
        for label, text in told.items():
            if label == "Reproduce":  # To be copied, so it gains no line break.
                screen.line((f"  {label}: ", "dim"), text.replace("\n", "\n    "))
            else:
                screen.entry((f"  {label}: ", "dim"), text=text)
        if first.detail:
            screen.line((textwrap.indent(clip(first.detail, 1500), "  | ", lambda _: True), "dim"))
    if more := groups[_FINDINGS_SHOWN:]:
        screen.line(f"\n{pluralize(sum(map(len, more)), 'more finding')} in result.json.")


def _show_list(screen: Screen, title: str, lines: list[str], most: int = _LINES_SHOWN) -> None:
    if lines:
        screen.line("\n", (f"{title}:", "bold"))
        for line in lines[:most]:
            screen.entry("  - ", text=line)
        if len(lines) > most:
            screen.line(f"  - and {len(lines) - most} more in result.json")


def _show_branch(screen: Screen, result: Result, git: str) -> None:
    what = "The work" if result.outcome == "passed" else "The best work so far"
    screen.line(f"\n{what} is on the branch ", (result.branch or "", "bold"), ".")
    since = f"{result.base[:10]}.." if result.base else ""
    screen.line(f"  See it:   {git} log --patch {since}{result.branch}")
    take = "merge" if result.outcome == "passed" else "switch"
    screen.line(f"  Take it:  {git} {take} {result.branch}")
