"""Tells a tool's new issues from the base's, through moved lines and renamed files."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache

from proofmill.evaluators.checks.lint.linter import LintIssue
from proofmill.sandbox.git.change import Change


def _gist(issue: LintIssue) -> tuple[str, str]:
    return issue.code, re.sub(r"\d+", "0", issue.message)


def new_issues(change: Change, old: list[LintIssue], new: list[LintIssue]) -> list[LintIssue]:
    """Each old issue excuses one new one at most, so a fix cannot pay for a fault elsewhere."""

    @cache
    def lines(path: str, in_base: bool) -> list[str]:
        return (change.base if in_base else change.tree).text(path).split("\n")

    def code_at(issue: LintIssue, in_base: bool) -> str:
        text = "".join(lines(issue.file, in_base)[issue.line - 1 : issue.line])
        return "".join(text.partition("#")[0].split())

    def places(issue: LintIssue) -> Iterable[tuple[str, int]]:
        file = change.old_path(issue.file)
        return ((file, line) for line in change.old_lines(issue.file, issue.line))

    def is_edited(issue: LintIssue) -> bool:
        return any(issue.line in hunk.new for hunk in change.hunks(issue.file))

    # The same complaint in the same place, be the line edited or not.
    old, new = _pair(
        old,
        new,
        lambda i: ((i.file, i.line), _gist(i)),
        lambda i: [(p, _gist(i)) for p in places(i)],
    )
    # The same complaint about the same code, wherever that has moved.
    old, new = _pair(
        old,
        new,
        lambda i: (code_at(i, True), _gist(i)),
        lambda i: [(code_at(i, False), _gist(i))] if is_edited(i) else [],
    )
    # The same rule on an untouched line, with a message that names something renamed.
    old, new = _pair(
        old,
        new,
        lambda i: ((i.file, i.line), i.code),
        lambda i: [] if is_edited(i) else [(place, i.code) for place in places(i)],
    )
    return new


def _pair(
    old: list[LintIssue],
    new: list[LintIssue],
    old_key: Callable[[LintIssue], Hashable],
    new_keys: Callable[[LintIssue], Iterable[Hashable]],
) -> tuple[list[LintIssue], list[LintIssue]]:
    """What is left of both lists once each match has been taken out."""
    waiting: dict[Hashable, list[LintIssue]] = defaultdict(list)
    for issue in old:
        waiting[old_key(issue)].append(issue)
    unmatched = []
    for issue in new:
        if matches := next((waiting[key] for key in new_keys(issue) if waiting.get(key)), None):
            matches.pop()
        else:
            unmatched.append(issue)
    return [issue for issues in waiting.values() for issue in issues], unmatched
