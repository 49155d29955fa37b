"""What the terminal shows when a command ends: a result, or the list of runs."""

import math
import shlex
import textwrap
from pathlib import Path

from proofmill.evaluators.critique import describe_group, group_by_cause, summarize_survivors
from proofmill.evaluators.formatting import clip, join_truncated, pluralize
from proofmill.evaluators.inputs import ApprovalScope, approvals_needed
from proofmill.evaluators.verdict import ChosenEnvironment, Finding, Strength
from proofmill.harness.config import approval_label
from proofmill.harness.record.build_result import REPORT_FILE
from proofmill.harness.record.list_runs import ListedRun
from proofmill.harness.record.result import PlanRevision, Result, Usage
from proofmill.harness.report.finding_text import checks_to_accept
from proofmill.harness.report.safe_terminal_writer import STYLES, Screen

CommandOutput = tuple[int, object]
"""A command's exit code, and the document that --json prints."""

_MAX_FINDINGS = 10
_MAX_LIST_LINES = 15
_STOP_MESSAGES = {
    "iteration_cap": "Stopped at the iteration cap (--max-iterations).",
    "cycle": "Stopped: an attempt repeated one that had already been evaluated.",
    "blocked": "Blocked: an item was found wrong.",
    "interrupted": "Interrupted.",
}


def format_cost(usage: Usage, replayed: bool) -> str:
    """Return the price and the tokens in a few words, or "" if no model was used."""
    tokens_in = usage.as_usage().prompt_tokens
    if not tokens_in:
        return ""
    if replayed:
        return "nothing spent (replayed replies)"
    price = "price unknown"
    if usage.usd is not None:
        price = f"${usage.usd:.2f}"
    return f"{price}, {tokens_in:,} tokens in, {usage.output_tokens:,} out"


# A result


def output_result(screen: Screen, result: Result, repo: Path = Path()) -> CommandOutput:
    """Show a result, and return its exit code and its JSON document."""
    show_result(screen, result, repo)
    return result.exit_code, result.model_dump(mode="json")


def show_result(screen: Screen, result: Result, repo: Path = Path()) -> None:
    """Show the findings, what was not checked, the concerns, the outcome, and what to do next.

    `repo` is the value of --repo, which the suggested commands repeat.
    """
    screen.idle()
    _show_findings(screen, result.findings)
    _show_survivors(screen, result.strength)
    _show_list(screen, "Not checked", result.not_checked)
    _show_list(screen, "Notes", result.notes)
    if result.environment:
        show_environment(screen, result.environment)
    _show_assumptions(screen, result.assumptions)
    revisions = [_describe_revision(revision) for revision in result.revisions]
    _show_list(screen, "Revisions of the plan", revisions)
    concerns = [f"{concern.source}: {concern.text}" for concern in result.concerns]
    _show_list(screen, "Concerns", concerns)
    _show_outcome(screen, result)

    repo_flag = ""
    if repo != Path():
        repo_flag = f" --repo {shlex.quote(str(repo))}"
    _show_record(screen, result, repo_flag)
    _show_branch(screen, result, repo)
    _show_next_step(screen, result, repo_flag)


def show_environment(screen: Screen, environment: ChosenEnvironment) -> None:
    """Show each choice that was made for the project, with its source."""
    _show_list(screen, "Environment", environment.lines())


def _show_findings(screen: Screen, findings: list[Finding]) -> None:
    groups = group_by_cause(findings)
    for group in groups[:_MAX_FINDINGS]:
        first = group[0]
        screen.line("\n", (f"[{first.check}] ", STYLES[first.status]), (first.message, "bold"))
        details = dict(describe_group(group))
        if first.evidence:
            details["Evidence"] = f"{first.evidence}, in the record"
        for label, text in details.items():
            if text == first.reproduce:  # It is there to be copied, so it is not wrapped.
                screen.line((f"  {label}: ", "dim"), text.replace("\n", "\n    "))
            else:
                screen.entry((f"  {label}: ", "dim"), text=text)
        if first.detail:
            quoted = textwrap.indent(clip(first.detail, 1500), "  | ", lambda line: True)
            screen.line((quoted, "dim"))
    not_shown = sum(len(group) for group in groups[_MAX_FINDINGS:])
    if not_shown:
        screen.line(f"\n{pluralize(not_shown, 'more finding')} in result.json.")


def _show_survivors(screen: Screen, strength: Strength | None) -> None:
    if strength is None or not strength.shown:
        return
    screen.line("\n", (summarize_survivors(strength), "bold"))
    for survivor in strength.shown:
        screen.line(f"  {survivor.file}:{survivor.line}")
        screen.line((textwrap.indent(survivor.diff, "  | "), "dim"))


def _describe_revision(revision: PlanRevision) -> str:
    number = revision.revision
    text = f"{number}: {revision.reason}"
    if revision.waits:
        text += (
            f" It weakens {join_truncated(revision.weakens)}: "
            f"compare plan-{number - 1}.yaml with plan-{number}.yaml in the record."
        )
    return text


def _show_outcome(screen: Screen, result: Result) -> None:
    if result.error:
        screen.line("\n", result.error)
    screen.line("\n", (result.outcome.upper(), STYLES[result.outcome]), _headline(result))

    scopes = approvals_needed(result.findings)
    if scopes:
        checks = checks_to_accept(result.findings)
        screen.line(f"If what {checks} names is intended, {_how_to_accept(result, scopes)}.")
    if result.owner and result.outcome == "unresolved":
        screen.line(f"The decision is {result.owner}'s.")
    cost = format_cost(result.usage, result.replayed)
    if cost:
        screen.line(f"Cost: {cost}.")


def _how_to_accept(result: Result, scopes: list[ApprovalScope]) -> str:
    if result.command == "pr":
        return "label the pull request " + " and ".join(approval_label(scope) for scope in scopes)
    return f"pass {_accept_flags(scopes)}"


def _accept_flags(scopes: list[ApprovalScope]) -> str:
    if scopes == ["all"]:
        return "--accept-test-changes"
    return " ".join(f"--accept {scope}" for scope in scopes)


def _headline(result: Result) -> str:
    """Return the sentences that follow the outcome: why it stopped, and how far it got."""
    sentences = []
    if result.stop in _STOP_MESSAGES:
        sentences.append(_STOP_MESSAGES[result.stop])
    if result.iterations:
        passed = sum(task.status == "passed" for task in result.tasks)
        tasks = pluralize(len(result.tasks), "task")
        iterations = pluralize(result.iterations, "iteration")
        sentences.append(f"{passed} of {tasks} passed, in {iterations}.")
        not_built = [task.key for task in result.tasks if task.status == "not_run"]
        if not_built:
            sentences.append(f"Not built: {', '.join(not_built)}.")
    if result.requirements:
        supported = sum(requirement.status == "supported" for requirement in result.requirements)
        requirements = pluralize(len(result.requirements), "requirement")
        sentences.append(f"{supported} of {requirements} supported.")
    if result.concerns:
        sentences.append(f"{pluralize(len(result.concerns), 'concern')} to read, above.")
    return "".join(f"  {sentence}" for sentence in sentences)


def _show_record(screen: Screen, result: Result, repo_flag: str) -> None:
    if not result.record:
        return
    screen.line(f"Record: {result.record}")
    report = Path(result.record, REPORT_FILE)
    if report.is_file():
        screen.line(f"Report: {report}")
    else:
        screen.line(f"Report: not written. To try again: proofmill report {result.run}{repo_flag}")


def _show_branch(screen: Screen, result: Result, repo: Path) -> None:
    if not result.branch:
        return
    from proofmill.harness.run.branch_commands import branch_commands

    commands = branch_commands(result, result.branch, repo)
    work = "The best work so far"
    if result.outcome == "passed":
        work = "The work"
    screen.line(f"\n{work} is on the branch ", (result.branch, "bold"), ".")
    if commands.uncommitted_start:
        screen.line(
            f"Its commit {commands.uncommitted_start[:10]} holds the work that you had not "
            "committed. Read that before you push it."
        )
    screen.line(f"  See it:   {commands.see}")
    screen.line(f"  Take it:  {commands.take}")
    if commands.open_pull_request:
        screen.line("Or push it, and open a pull request:")
        screen.line(f"  {commands.open_pull_request}")


def _show_next_step(screen: Screen, result: Result, repo_flag: str) -> None:
    resume = f"proofmill resume {result.run}{repo_flag}"
    scopes = approvals_needed(result.findings)
    if result.can_resume:
        screen.line(f"\nTo go on: {resume}{_resume_flag(result)}")
    elif result.stop == "done" and result.command == "run" and scopes and not result.replayed:
        screen.line(f"\nTo accept that, and finish the run: {resume} {_accept_flags(scopes)}")
    elif result.stop == "cycle" and result.command == "run":
        screen.line(f"\nTo go on, give a hint: {resume} --note TEXT")
    elif result.stop == "blocked" and result.record:
        plan = Path(result.record, f"plan-{result.plan_revision}.yaml")
        screen.line(f"\nTo go on, correct a copy of {plan}, and pass it to `proofmill run --plan`.")


def _resume_flag(result: Result) -> str:
    """Return the flag that lets a resumed run get further, with a space before it, or ""."""
    if result.stop == "iteration_cap":
        return f" --max-iterations {2 * max(task.iterations for task in result.tasks)}"
    if result.reached_cap:
        doubled = max(1, math.ceil(2 * result.reached_cap.spent))
        return f" --max-{result.reached_cap.unit} {doubled}"
    if result.stop == "done" and any(revision.waits for revision in result.revisions):
        return " --accept-revision"
    return ""


# The list of runs


def show_runs(screen: Screen, runs: list[ListedRun]) -> None:
    """Show one line for each run."""
    if not runs:
        screen.line("This repository has no runs yet.")
        return
    width = max(len(run.result.run or "") for run in runs)
    for run in runs:
        result = run.result
        status = (f"{result.outcome:<10}", STYLES[result.outcome])
        details = [result.command or ""]
        if run.running:
            status = ("running   ", "bold")
        elif result.stop != "done":
            details.append(result.stop)
        if result.amends:
            details.append(f"amends {result.amends}")
        if result.iterations:
            details.append(pluralize(result.iterations, "iteration"))
        started = f"{run.started.astimezone():%Y-%m-%d %H:%M}"
        screen.line(f"{result.run:<{width}}  {started}  ", status, f"  {', '.join(details)}")


def _show_assumptions(screen: Screen, assumptions: dict[str, str]) -> None:
    lines = [f"{question}: {answer}" for question, answer in assumptions.items()]
    _show_list(screen, "Assumed", lines)


def _show_list(screen: Screen, title: str, lines: list[str]) -> None:
    if not lines:
        return
    screen.line("\n", (f"{title}:", "bold"))
    for line in lines[:_MAX_LIST_LINES]:
        screen.entry("  - ", text=line)
    if len(lines) > _MAX_LIST_LINES:
        screen.line(f"  - and {len(lines) - _MAX_LIST_LINES} more in result.json")
