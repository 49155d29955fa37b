"""Tells a linter's new issues from those of the base, across moved lines and renamed files."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache

from proofmill.evaluators.checks.lint.linter import LintIssue
from proofmill.sandbox.git.change import Change


def new_issues(change: Change, old: list[LintIssue], new: list[LintIssue]) -> list[LintIssue]:
    """Return the issues of `new` that match none of `old`.

    Each old issue excuses at most one new issue, so a fix cannot pay for a fault elsewhere.
    """

    @cache
    def lines(path: str, in_base: bool) -> list[str]:
        tree = change.base if in_base else change.tree
        return tree.text(path).split("\n")

    def source_at(issue: LintIssue, in_base: bool) -> str:
        """Return the issue's line without its comment and its white space."""
        line = "".join(lines(issue.file, in_base)[issue.line - 1 : issue.line])
        return "".join(line.partition("#")[0].split())

    def old_places(issue: LintIssue) -> list[tuple[str, int]]:
        file = change.old_path(issue.file)
        return [(file, line) for line in change.old_lines(issue.file, issue.line)]

    def is_on_edited_line(issue: LintIssue) -> bool:
        return any(issue.line in hunk.new for hunk in change.hunks(issue.file))

    def same_complaint_same_place(issue: LintIssue) -> list[Hashable]:
        return [(place, _complaint(issue)) for place in old_places(issue)]

    def same_complaint_moved_code(issue: LintIssue) -> list[Hashable]:
        if not is_on_edited_line(issue):
            return []
        return [(source_at(issue, in_base=False), _complaint(issue))]

    def same_rule_untouched_line(issue: LintIssue) -> list[Hashable]:
        """The message may differ, because it names something that was renamed."""
        if is_on_edited_line(issue):
            return []
        return [(place, issue.code) for place in old_places(issue)]

    old, new = _remove_matches(
        old, new, lambda issue: (_place(issue), _complaint(issue)), same_complaint_same_place
    )
    old, new = _remove_matches(
        old,
        new,
        lambda issue: (source_at(issue, in_base=True), _complaint(issue)),
        same_complaint_moved_code,
    )
    old, new = _remove_matches(
        old, new, lambda issue: (_place(issue), issue.code), same_rule_untouched_line
    )
    return new


def _place(issue: LintIssue) -> tuple[str, int]:
    return issue.file, issue.line


def _complaint(issue: LintIssue) -> tuple[str, str]:
    """Return the rule and the message, without the numbers that shift when lines move."""
    return issue.code, re.sub(r"\d+", "0", issue.message)


def _remove_matches(
    old: list[LintIssue],
    new: list[LintIssue],
    old_key: Callable[[LintIssue], Hashable],
    new_keys: Callable[[LintIssue], Iterable[Hashable]],
) -> tuple[list[LintIssue], list[LintIssue]]:
    """Pair old and new issues that share a key, and return what is left of both lists."""
    old_by_key: dict[Hashable, list[LintIssue]] = defaultdict(list)
    for issue in old:
        old_by_key[old_key(issue)].append(issue)
    unmatched = []
    for issue in new:
        for key in new_keys(issue):
            if old_by_key.get(key):
                old_by_key[key].pop()
                break
        else:
            unmatched.append(issue)
    return [issue for issues in old_by_key.values() for issue in issues], unmatched
