"""Write the messages of a run's commits. A plan's words stay text, for git and for CI."""

import re
from collections.abc import Sequence

from rich.cells import cell_len

from proofmill.evaluators.verdict import Verdict
from proofmill.harness.escape_and_fit_text import escape_unprintable, without_closing_keywords
from proofmill.harness.run.wrap_by_width import one_line, shorten, wrap
from proofmill.tasks.plan.model import Plan, Task

_WIDTH = 72
_SHORTEST_CLAUSE = 20
_MAX_TEXT = 3000
_ENTRY_WIDTH = 6 * _WIDTH
_MAX_ENTRIES = 12

_PARAGRAPH_END = re.compile(r"\n\s*\n")
_LIST_MARKER = re.compile(r"(?m)^[ \t]*[-*] +")
_HEADING = re.compile(r"#+ .*")
# The period of an abbreviation, such as "e.g.", ends no sentence.
_SENTENCE_END = re.compile(r"(?<!\.\w)[.!?](?= |$)|[。\uff01\uff1f।\u061f\u06d4]")
_CLAUSE_END = re.compile(r"[,;:\u060c] | [(\u2013\u2014]|[、\uff0c\uff1b\uff1a\uff08]")
# At the start of a line, these are a trailer, a comment, a patch, or an order to `git rebase`.
_READ_BY_GIT = re.compile(r"\w+(-\w+)+ *:|#|---|diff -|Index: |(fixup|squash|amend)!")
# Anywhere in a message, these keep CI from running on the commit.
_SKIPS_CI = re.compile(r"(?i)\[((?:skip|no)[ _-]\w+|\w+[ _-]skip)\]")


def task_message(plan: Plan, task: Task, verdict: Verdict, run: str) -> str:
    """Return the message of a task's commit: what, why, what does not pass, and trailers."""
    prefix = ""
    if verdict.outcome == "failed":
        prefix = "Unfinished: "
    paragraphs = [_subject(task, prefix)]
    reasons = _format_prose(task.why or "")
    paragraphs += reasons
    paragraphs.append(_format_requirements(plan, task))
    if not reasons:
        paragraphs.append(_format_list("Checked:", _passed_items(task, verdict)))
    paragraphs.append(_format_list("Not passed:", _checks_not_passed(plan, verdict)))
    trailers = [
        f"Proofmill-Run: {run}",
        f"Proofmill-Task: {task.key}",
        f"Proofmill-Outcome: {verdict.outcome}",
    ]
    return _join([*paragraphs, "\n".join(trailers)])


def attempt_message(plan: Plan, task: Task, label: str, previous: Verdict | None) -> str:
    """Return the message of an attempt's commit, given the verdict on the attempt before it."""
    paragraphs = [f"{task.key}: {label}", _subject(task)]
    if previous:
        title = "Not passed at the last evaluation:"
        paragraphs.append(_format_list(title, _checks_not_passed(plan, previous)))
    return _join(paragraphs)


def _subject(task: Task, prefix: str = "") -> str:
    """Return the task's title, or else its goal's first sentence, as one line that fits."""
    text = _plain(task.title or "").removesuffix(".").removesuffix("。")
    text = text or _first_sentence(task.goal) or task.key
    if _READ_BY_GIT.match(text):
        prefix = prefix or "Task: "
    room = _WIDTH - len(prefix)
    if cell_len(text) > room:
        text = _leading_clauses(text, room) or shorten(text, room)
    return prefix + text


def _first_sentence(goal: str) -> str:
    goal = goal.strip()[:_MAX_TEXT]
    heading = _HEADING.match(goal)
    if heading:
        return _plain(heading[0].lstrip("#"))
    paragraph = _PARAGRAPH_END.split(goal)[0]
    text = next(filter(None, map(_plain, _LIST_MARKER.split(paragraph))), "")
    return _SENTENCE_END.split(text)[0].rstrip(" :\uff1a")


def _leading_clauses(text: str, room: int) -> str | None:
    """Return as many whole clauses as fit, unless they are too few words to say anything."""
    for match in reversed(list(_CLAUSE_END.finditer(text, 0, room + 2))):
        start = text[: match.start()]
        is_closed = start.count("`") % 2 == 0 and start.count("(") == start.count(")")
        if is_closed and _SHORTEST_CLAUSE <= cell_len(start) <= room:
            return start
    return None


def _format_requirements(plan: Plan, task: Task) -> str:
    """List the requirements that the task builds. Those of its guards held before it."""
    items = [item for item in task.checklist if not item.guard] or task.checklist
    covered = {key for item in items for key in item.covers}
    keys = [key for key in plan.requirements if key in covered]
    entries = [f"{key}: {plan.requirements[key]}" for key in keys]
    if len(entries) > _MAX_ENTRIES:
        entries[_MAX_ENTRIES - 1 :] = [", ".join(keys[_MAX_ENTRIES - 1 :])]
    return _format_list("Requirements:", entries)


def _passed_items(task: Task, verdict: Verdict) -> list[str]:
    passed = {check.key for check in verdict.checks if check.status == "passed"}
    return [item.text for item in task.checklist if item.key in passed and not item.guard]


def _checks_not_passed(plan: Plan, verdict: Verdict) -> list[str]:
    texts = {item.key: item.text for item in plan.items}
    return [
        f"{check.status.replace('_', ' ')}: {texts.get(check.key, check.key)}"
        for check in verdict.checks
        if check.blocks_pass
    ]


def _format_prose(text: str) -> list[str]:
    """Return the text's paragraphs, wrapped. A list in one stays a list."""
    paragraphs = []
    for paragraph in _PARAGRAPH_END.split(text[: _MAX_TEXT + 1]):
        opening, *entries = _LIST_MARKER.split(paragraph)
        paragraphs.append("\n".join([*_wrap_prose(opening), *_wrap_entries(entries)]))
    if len(text) > _MAX_TEXT:
        paragraphs.append("[...]")
    return [paragraph for paragraph in paragraphs if paragraph]


def _wrap_prose(text: str) -> list[str]:
    lines = []
    for line in wrap(_plain(text), _WIDTH - 1):
        if _READ_BY_GIT.match(line):
            lines.append(f" {line}")
        elif line:
            lines.append(line)
    return lines


def _format_list(title: str, entries: Sequence[str]) -> str:
    if not entries:
        return ""
    shown = list(entries[:_MAX_ENTRIES])
    if len(entries) > len(shown):
        shown.append(f"and {len(entries) - len(shown):,} more")
    return "\n".join([title, *_wrap_entries(shown)])


def _wrap_entries(entries: Sequence[str]) -> list[str]:
    lines = []
    for entry in entries:
        first, *rest = wrap(shorten(_plain(entry), _ENTRY_WIDTH), _WIDTH - 2)
        lines += [f"- {first}", *(f"  {line}" for line in rest)]
    return lines


def _plain(text: str) -> str:
    """Return the text on one line, with nothing in it that a terminal, CI or GitHub obeys."""
    line = without_closing_keywords(escape_unprintable(one_line(text[:_MAX_TEXT])))
    return _SKIPS_CI.sub(r"(\1)", line)


def _join(paragraphs: Sequence[str]) -> str:
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph) + "\n"
