"""Takes out Python's suppression comments on changed lines, to see what they hide."""

import io
import re
import tokenize
from collections import Counter
from collections.abc import Collection, Iterable

from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.tree import Tree

Overlays = tuple[dict[str, str], dict[str, str]]


def without_changed_suppressions(change: Change, tree: Tree, pattern: re.Pattern[str]) -> Overlays:
    """Overlays for the base and for `tree`. Both lose theirs, so that a moved one cancels out."""
    old: dict[str, str] = {}
    new: dict[str, str] = {}
    moved = set(change.renames.values())
    for path in change.paths:
        if not path.endswith((".py", ".pyi")) or path in moved:
            continue
        hunks, old_path = change.hunks(path), change.old_path(path)
        removed = {line for hunk in hunks for line in hunk.old}
        if stripped := _strip(change.base.text(old_path), removed, pattern):
            old[old_path] = stripped
        if stripped := _strip(tree.text(path), change.added_lines(path), pattern):
            new[path] = stripped
    return old, new


def _strip(text: str, numbers: Collection[int], pattern: re.Pattern[str]) -> str | None:
    if not pattern.search(text):
        return None
    lines = text.split("\n")
    cuts = [(n, column) for n, column in _comments(text) if n in numbers]
    cuts = [(n, column) for n, column in cuts if pattern.search(lines[n - 1], column)]
    for number, column in cuts:
        lines[number - 1] = lines[number - 1][:column].rstrip() or f"{' ' * column}# -"
    return "\n".join(lines) if cuts else None


def _comments(text: str) -> list[tuple[int, int]]:
    try:
        tokens = tokenize.generate_tokens(io.StringIO(text).readline)
        return [token.start for token in tokens if token.type == tokenize.COMMENT]
    except (tokenize.TokenError, SyntaxError):
        return [(n, line.index("#")) for n, line in enumerate(text.split("\n"), 1) if "#" in line]


# Spoils the suppression comments of any language, to see what they hide from a further tool.
#
# Such a comment may govern the next line, or all up to another. Where it ends depends on the
# language, so it is spoilt and not cut out.

_KNOWN = (
    r"(?<=#)\s*(type|ty|pyrefly|pytype)\s*:\s*(ignore|disable)",
    r"(?<=#)\s*pyright\s*:(?!\s*strict\s*$)",
    r"(?<=#)\s*(mypy|pylint|flake8|ruff|isort|fmt|yamllint|shellcheck|hadolint)\s*(:|disable|ignore)",
    r"(?<=[#/])\s*(noqa|nosec|nolint|NOSONAR)\b|\bnosem(grep)?\b",
    r"\b(eslint|oxlint|stylelint|markdownlint)-(disable|enable)",
    r"(?<=/\*)\s*(eslint(-env)?|globals?|exported)(?=\s|$)",
    r"@ts-(ignore|expect-error|nocheck)",
    r"\b(biome|prettier|deno-lint|svelte)-ignore",
    r"@vue-(ignore|expect-error|skip)",
)
_PROSE = (".rst", ".txt", ".lock", "-lock.json", "-lock.yaml")
_SPOILT = " X"


def directive_pattern(words: Iterable[str]) -> re.Pattern[str]:
    """Matches the comments that well-known tools heed, and these words."""
    own = (re.escape(word) for word in words if word.strip())
    return re.compile("|".join((*_KNOWN, *own)), re.IGNORECASE | re.MULTILINE)


def without_directives(change: Change, tree: Tree, pattern: re.Pattern[str]) -> Overlays:
    """Overlays for the base and for `tree`. A file loses them all if the change comes near one."""
    old: dict[str, str] = {}
    new: dict[str, str] = {}
    moved = set(change.renames.values())
    for path in change.paths:
        if path not in tree or path in moved or path.endswith(_PROSE):
            continue
        old_path = change.old_path(path)
        before, after = change.base.text(old_path), tree.text(path)
        if "\0" in after or not pattern.search(after):
            continue
        hunks = change.hunks(path)
        sides = ((before, [h.old for h in hunks]), (after, [h.new for h in hunks]))
        if any(pattern.search(_around(text, spans)) for text, spans in sides):
            new[path] = pattern.sub(_SPOILT, after)
            if old_path in change.base:
                old[old_path] = pattern.sub(_SPOILT, before)
    return old, new


def without_added_directives(
    change: Change, tree: Tree, pattern: re.Pattern[str]
) -> dict[str, str]:
    """An overlay that spoils only the comments which a file has more of than it had."""
    new: dict[str, str] = {}
    for path in change.paths:
        text = tree.text(path)
        if path.endswith(_PROSE) or "\0" in text or not pattern.search(text):
            continue
        lines, before = text.split("\n"), change.base.text(change.old_path(path)).split("\n")
        more = Counter(_directive(line, pattern) for line in lines)
        more -= Counter(_directive(line, pattern) for line in before)
        del more[""]
        for number in change.added_lines(path):
            if number <= len(lines) and more[_directive(lines[number - 1], pattern)]:
                lines[number - 1] = pattern.sub(_SPOILT, lines[number - 1])
        if (spoilt := "\n".join(lines)) != text:
            new[path] = spoilt
    return new


def _directive(line: str, pattern: re.Pattern[str]) -> str:
    found = pattern.search(line)
    return line[found.start() :].strip() if found else ""


def _around(text: str, spans: list[range]) -> str:
    """These lines, each run of them with the line above."""
    lines = text.split("\n")
    return "\n".join(line for s in spans for line in lines[max(s.start - 2, 0) : s.stop - 1])
