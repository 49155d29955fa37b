"""Write a result as Markdown of a bounded size.

Every word that is not ours goes in a code span or a code block. There, a renderer applies no
markup, makes no link and notifies nobody.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from proofmill.evaluators.critique import describe_group, group_by_cause, summarize_survivors
from proofmill.evaluators.formatting import pluralize
from proofmill.evaluators.verdict import Check, Finding, Strength
from proofmill.harness.escape_and_fit_text import clip_printable
from proofmill.harness.record.result import Concern, Result

_LONG_BACKTICK_RUN = re.compile(r"(`{8})(?=`)")
OUTCOME_MEANINGS = {
    "passed": "Every check that applies gave positive evidence.",
    "failed": "Evidence shows that the change is wrong.",
    "unresolved": "The change was shown neither right nor wrong.",
    "error": "Something other than the change broke. This says nothing about the code.",
}
_ICONS = {
    "passed": "✅",
    "failed": "❌",
    "unresolved": "⚠️",
    "error": "⚠️",
    "not_run": "⚠️",
    "not_applicable": "⚪",
}
_WORST_FIRST = ("failed", "not_run", "unresolved", "passed", "not_applicable")
_SEPARATOR = "\n\n"
_RESERVED_BYTES = 200
"""Room for the findings' heading, and for the line that counts those left out."""


def render_markdown(
    result: Result,
    max_bytes: int,
    *,
    commit: str | None = None,
    intro: Sequence[str] = (),
    item_texts: Mapping[str, str] | None = None,
    findings_left_out: int = 0,
    footer: str = "",
) -> str:
    """Return a result as Markdown of at most `max_bytes`.

    Each list has its own share of the room, so that findings never crowd out the rest.

    Args:
        commit: The commit to name as evaluated, in place of the result's own.
        intro: Paragraphs of Markdown to put under the outcome.
        item_texts: The text of each checklist item, by its key.
        findings_left_out: How many findings were dropped from the result before this call.
        footer: A last paragraph of Markdown.
    """
    share = max_bytes // 8
    before = [
        *_heading(result, commit or result.commit),
        *intro,
        _concerns_section(result.concerns, share),
        _checklist_section(result, item_texts or {}, 2 * share),
        _requirements_section(result, share // 2),
    ]
    after = [
        _survivors_section(result.strength, share // 2),
        _text_section("Not checked", result.not_checked, share),
        _text_section("Notes", result.notes, share),
        _environment_section(result, share // 2),
        footer,
    ]
    room = max_bytes - sum(_size(part) for part in before + after) - _RESERVED_BYTES
    parts = [*before, _findings_section(result.findings, findings_left_out, room), *after]
    return _SEPARATOR.join(part for part in parts if part) + "\n"


def code_span(text: str, limit: int = 300) -> str:
    """Return untrusted text as inline code, on one line of about `limit` characters at most."""
    one_line = " ".join(clip_printable(text, limit).split()) or "-"
    one_line = _break_backtick_runs(one_line)
    fence = _fence_for(one_line, shortest=1)
    return f"{fence} {one_line} {fence}"


def _code_block(text: str, language: str = "text") -> str:
    text = _break_backtick_runs(text)
    fence = _fence_for(text, shortest=3)
    return f"{fence}{language}\n{text}\n{fence}"


def _break_backtick_runs(text: str) -> str:
    """Put spaces in long runs of backticks. They would need a fence that parsers give up on."""
    return _LONG_BACKTICK_RUN.sub(r"\1 ", text)


def _fence_for(text: str, shortest: int) -> str:
    """Return a fence that nothing in the text can close."""
    longest_run = max((len(run) for run in re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest_run + 1)


def _heading(result: Result, commit: str | None) -> list[str]:
    meaning = OUTCOME_MEANINGS[result.outcome]
    if commit and result.base:
        meaning += f" Evaluated {code_span(commit[:10])} against {code_span(result.base[:10])}."
    elif commit:
        meaning += f" Evaluated {code_span(commit[:10])}."
    paragraphs = [f"## {_ICONS[result.outcome]} proofmill: {result.outcome}", meaning]
    if result.error:
        paragraphs.append(_code_block(clip_printable(result.error, 1000)))
    return paragraphs


def _concerns_section(concerns: Sequence[Concern], room: int) -> str:
    lines = (f"- {concern.source}: {code_span(concern.text, 1000)}" for concern in concerns)
    return _list_section("Concerns", lines, len(concerns), room)


def _checklist_section(result: Result, item_texts: Mapping[str, str], room: int) -> str:
    checks = sorted(result.checks, key=lambda check: _WORST_FIRST.index(check.status))
    lines = (_check_line(check, item_texts.get(check.key)) for check in checks)
    return _list_section("Checklist", lines, len(checks), room)


def _check_line(check: Check, item_text: str | None) -> str:
    spans = [code_span(check.key, 100)]
    if item_text:
        spans.append(code_span(item_text))
    spans.append(code_span(check.summary, 200))
    return f"- {_ICONS[check.status]} {check.status.replace('_', ' ')}: {' · '.join(spans)}"


def _requirements_section(result: Result, room: int) -> str:
    requirements = result.requirements
    lines = (f"- {entry.status}: {code_span(entry.key)}" for entry in requirements[:1000])
    return _list_section("Requirements", lines, len(requirements), room)


def _survivors_section(strength: Strength | None, room: int) -> str:
    if strength is None or not strength.shown:
        return ""
    parts = [f"### {summarize_survivors(strength)}"]
    for survivor in strength.shown:
        place = code_span(f"{survivor.file}:{survivor.line}")
        parts.append(place + _SEPARATOR + _code_block(clip_printable(survivor.diff, 500), "diff"))
    return _SEPARATOR.join(_take_fitting(parts, room))


def _environment_section(result: Result, room: int) -> str:
    if result.environment is None:
        return ""
    return _text_section("Environment", result.environment.lines(), room)


def _text_section(title: str, texts: Sequence[str], room: int) -> str:
    lines = (f"- {code_span(text, 500)}" for text in texts)
    return _list_section(title, lines, len(texts), room)


def _list_section(title: str, lines: Iterable[str], total: int, room: int) -> str:
    """Return a titled list of the lines that fit, or nothing if there are no lines."""
    if total == 0:
        return ""
    shown = _take_fitting(lines, room)
    if len(shown) < total:
        shown.append(f"- and {total - len(shown):,} more")
    return "\n".join([f"### {title}\n", *shown])


def _findings_section(findings: Sequence[Finding], already_left_out: int, room: int) -> str:
    total = len(findings) + max(already_left_out, 0)
    if total == 0:
        return ""
    # Short findings could all fit and still be too many to read, so the count is capped too.
    groups = group_by_cause(findings)[: max(room // 2000, 10)]
    shown = _take_fitting((_finding_group(group) for group in groups), room)
    left_out = total - sum(len(group) for group in groups[: len(shown)])
    if left_out:
        shown.append(f"And {pluralize(left_out, 'more finding')}.")
    return _SEPARATOR.join(["### Findings", *shown])


def _finding_group(group: list[Finding]) -> str:
    first = group[0]
    title = f"{_ICONS[first.status]} {code_span(first.check, 100)} · {code_span(first.message)}"
    lines = []
    for label, text in describe_group(group).items():
        lines.append(f"{label}: {clip_printable(text, 500)}")
    if first.detail:
        lines += ["", clip_printable(first.detail, 800)]
    if not lines:
        return title
    return title + _SEPARATOR + _code_block("\n".join(lines))


def _take_fitting(parts: Iterable[str], room: int) -> list[str]:
    """Return the first parts, as many as fit in `room` bytes."""
    taken = []
    for part in parts:
        room -= _size(part)
        if room < 0:
            break
        taken.append(part)
    return taken


def _size(part: str) -> int:
    return len(part.encode()) + len(_SEPARATOR)
