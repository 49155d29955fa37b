"""The comment and the step summary.

Every word that is not ours stands in a code span or block. GitHub renders no markup there, makes
no link and notifies nobody.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from proofmill.evaluators.critique import describe_group, group_by_cause
from proofmill.evaluators.text import pluralize
from proofmill.evaluators.verdict import Check, Finding
from proofmill.harness.ci.github.label import LABEL
from proofmill.harness.ci.result import Fix, PullResult
from proofmill.harness.text import printable

# GitHub allows 65,536 characters, and 1 MiB. Counting bytes is safe however it counts them.
COMMENT_BYTES = 60_000
SUMMARY_BYTES = 900_000
_LONG_RUN = re.compile(r"(`{8})(?=`)")
_MEANINGS = {
    "passed": "Every check that applies gave positive evidence.",
    "failed": "Evidence shows that the change is wrong.",
    "unresolved": "The change was shown neither wrong nor right.",
    "error": "Something other than the change broke. This says nothing about the code.",
}
_ORIGINS = {
    "base": "The checklist is the base branch's plan.",
    "workflow": "The checklist is the plan that the workflow supplied.",
    "author": "**The checklist is the author's own.** It can only add checks.",
    "planner": "A model planned the checklist, without sight of the change.",
}
_EDITS = {
    "settings": "proofmill's settings",
    "plan": "the plan",
    "tests": "tests",
}
_MARKS = {"passed": "✅", "failed": "❌", "unresolved": "⚠️", "not_run": "⚠️", "not_applicable": "⚪"}
_WORST_FIRST = ("failed", "not_run", "unresolved", "passed", "not_applicable")


def _fenced(text: str, least: int) -> tuple[str, str]:
    # Parsers give up on very long fences, so no run of backticks may call for one.
    text = _LONG_RUN.sub(r"\1 ", text)
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))]), text


def _span(text: str, limit: int = 300) -> str:
    fence, text = _fenced(" ".join(printable(text, limit).split()) or "-", 1)
    return f"{fence} {text} {fence}"


def _block(text: str) -> str:
    fence, text = _fenced(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def render(result: PullResult, head: str, address: str | None, limit: int) -> str:
    """Each list has its share of the room, so that findings never crowd out the rest."""
    share = limit // 8
    checks = sorted(result.checks, key=lambda check: _WORST_FIRST.index(check.status))
    needs = [f"- {need.status}: {_span(need.key)}" for need in result.requirements[:1000]]
    before = [
        *_lead(result, head),
        _section("Checklist", (_check(c, result) for c in checks), len(checks), 2 * share),
        _section("Requirements", needs, len(result.requirements), share // 2),
    ]
    after = [
        _listed("Not checked", result.not_checked, share),
        _listed("Notes", result.notes, share),
        f"The [workflow run]({address}) has the log and the whole result." if address else "",
    ]
    room = limit - sum(len(part.encode()) + 2 for part in (*before, *after)) - 200
    return "\n\n".join(filter(None, [*before, _findings(result, room), *after])) + "\n"


def _lead(result: PullResult, head: str) -> Iterator[str]:
    pull = result.pull_request
    yield f"## {_MARKS.get(result.outcome, '⚠️')} proofmill: {result.outcome}"
    against = f" against {_span(result.base[:10])}" if result.base else ""
    yield f"{_MEANINGS[result.outcome]} Judged {_span(head[:10])}{against}."
    if result.error:
        yield _block(printable(result.error, 1000))
    yield _ORIGINS.get(pull.criteria, "")
    if edited := [words for kind, words in _EDITS.items() if kind in pull.edits]:
        yield f"This pull request edits **{', '.join(edited)}**. The base's version judged it."
    if "workflows" in pull.edits:
        yield "This pull request edits **a workflow**, which can change how it is checked."
    if pull.accepted_by:
        yield f"{_span(pull.accepted_by, 50)} accepted its test changes."
    if any(f.check == "integrity" and f.status == "unresolved" for f in result.findings):
        yield f"If what `integrity` names is intended, a maintainer can give the label `{LABEL}`."
    if pull.fix:
        yield _fix(pull.fix)


def _fix(fix: Fix) -> str:
    if not fix.patch:
        return "An attempt to fix it changed nothing."
    return f"The run's artifact holds `fix.patch`. With it, the outcome is **{fix.outcome}**."


def _check(check: Check, result: PullResult) -> str:
    text = result.pull_request.checklist.get(check.key)
    words = [_span(check.key, 100), *([_span(text)] if text else []), _span(check.summary, 200)]
    return f"- {_MARKS[check.status]} {check.status.replace('_', ' ')}: {' · '.join(words)}"


def _fitting(parts: Iterable[str], room: int) -> Iterator[str]:
    for part in parts:
        if (room := room - len(part.encode()) - 2) < 0:
            return
        yield part


def _section(title: str, lines: Iterable[str], total: int, room: int) -> str:
    shown = list(_fitting(lines, room))
    more = [f"- and {total - len(shown):,} more"] if total > len(shown) else []
    return "\n".join([f"### {title}\n", *shown, *more]) if total else ""


def _listed(title: str, lines: Sequence[str], room: int) -> str:
    return _section(title, (f"- {_span(line, 500)}" for line in lines), len(lines), room)


def _findings(result: PullResult, room: int) -> str:
    if not (total := len(result.findings) + max(result.pull_request.findings_left_out, 0)):
        return ""
    groups = group_by_cause(result.findings)
    # A comment that is read needs an end; the summary has room for ten times as many.
    shown = list(_fitting(islice(map(_finding, groups), max(room // 2000, 10)), room))
    left = total - sum(map(len, groups[: len(shown)]))
    more = [f"And {pluralize(left, 'more finding')}."] if left else []
    return "\n\n".join(["### Findings", *shown, *more])


def _finding(group: list[Finding]) -> str:
    first = group[0]
    lines = [f"{label}: {printable(text, 500)}" for label, text in describe_group(group).items()]
    lines += ["", printable(first.detail, 800)] if first.detail else []
    title = f"{_MARKS[first.status]} {_span(first.check, 100)} · {_span(first.message)}"
    return "\n\n".join([title, *([_block("\n".join(lines))] if lines else [])])
