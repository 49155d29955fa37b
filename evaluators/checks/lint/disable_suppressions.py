"""Disables the suppression comments that a change touched, so that a scan shows what they hide.

For mypy and ruff the comment is cut out. For a custom tool it is garbled instead, because where
a comment ends depends on the language. Such a comment is called a directive here, and may govern
the next line, or everything up to another directive.
"""

import io
import re
import tokenize
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.tree import Tree

_KNOWN_DIRECTIVES = (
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
# Each names a rule, and governs one line or statement.
_NAMED = re.compile(
    r"(es|ox|style)lint-disable-(next-)?line[ \t]+[\w@]|biome-ignore[ \t]+\w+/\w+/\w"
    r"|(deno-lint|svelte)-ignore[ \t]+\w|nosem(grep)?:[ \t]*\w|ruff:\s*ignore\[\s*\w"
    r"|pylint:\s*disable-next\s*=\s*(?!.*\ball\b)\w|pyrefly:\s*ignore\s*\[\s*\w"
)
# These do so only after code. On a line of their own, they may govern a block or the whole file.
_NAMED_AFTER_CODE = re.compile(
    r"(type|pyright|ty)\s*:\s*ignore\s*\[\s*\w[^\]]*\]|(?i:noqa)\s*:\s*[A-Z]+\d"
    r"|nosec:?\s*B\d|(pylint|pytype):\s*disable\s*=\s*(?!.*\ball\b)\w|nolint:(?!all\b)\w"
)
# These govern one line too, whether or not they name a rule.
_ONE_LINE = re.compile(r"(es|ox|style)lint-disable-(next-)?line|@ts-(ignore|expect-error)|nosem")
_ONE_LINE_AFTER_CODE = re.compile(r"(type|pyright|ty|pyrefly)\s*:\s*ignore(?!-)|(?i:noqa)|nosec")
_LINE_LIMIT = 500
_NOT_CODE = (".rst", ".txt", ".lock", "-lock.json", "-lock.yaml")
_GARBLED = " X"

Keep = Callable[[re.Match[str]], bool]
"""Tells which directives stay as they are."""


@dataclass(frozen=True)
class Overlays:
    """New texts for files of the base and of the change.

    Both sides lose their suppressions, so that one which was only moved cancels out.
    """

    base: dict[str, str] = field(default_factory=dict)
    change: dict[str, str] = field(default_factory=dict)


def keep_none(directive: re.Match[str]) -> bool:
    return False


def names_its_rule(directive: re.Match[str]) -> bool:
    """Return whether a directive silences only the rules that it names, and only in one place."""
    return _is_among(directive, _NAMED, _NAMED_AFTER_CODE)


def governs_one_line(directive: re.Match[str]) -> bool:
    """Return whether a directive silences only one place, whether or not it names a rule."""
    return names_its_rule(directive) or _is_among(directive, _ONE_LINE, _ONE_LINE_AFTER_CODE)


def _is_among(
    directive: re.Match[str], anywhere: re.Pattern[str], after_code: re.Pattern[str]
) -> bool:
    start = directive.start()
    before = directive.string[max(start - _LINE_LIMIT, 0) : start].rpartition("\n")[2]
    rest = directive.string[start : start + _LINE_LIMIT].partition("\n")[0].lstrip("# \t")
    follows_code = bool(before.partition("#")[0].strip("/ \t"))
    return bool(anywhere.match(rest) or (follows_code and after_code.match(rest)))


def remove_changed_comments(
    change: Change, tree: Tree, pattern: re.Pattern[str], keep: Keep
) -> Overlays:
    """Cut the matching Python comments from the lines that the change removed or added."""
    overlays = Overlays()
    renamed_away = set(change.renames.values())
    for path in change.paths:
        if not path.endswith((".py", ".pyi")) or path in renamed_away:
            continue
        old_path = change.old_path(path)
        removed_lines = {line for hunk in change.hunks(path) for line in hunk.old}
        old_text = _remove_comments(change.base.text(old_path), removed_lines, pattern, keep)
        if old_text:
            overlays.base[old_path] = old_text
        new_text = _remove_comments(tree.text(path), change.added_lines(path), pattern, keep)
        if new_text:
            overlays.change[path] = new_text
    return overlays


def remove_all_comments(text: str, pattern: re.Pattern[str]) -> str:
    """Cut all matching Python comments from a text."""
    return _remove_comments(text, range(text.count("\n") + 2), pattern, keep_none) or text


def _remove_comments(
    text: str, numbers: Collection[int], pattern: re.Pattern[str], keep: Keep
) -> str | None:
    """Return the text without the matching comments on these lines, or None if it has none."""
    if not pattern.search(text):
        return None
    lines = text.split("\n")
    removed = False
    for number, column in _comment_positions(text):
        line = lines[number - 1]
        directives = pattern.finditer(line, column)
        if number in numbers and not all(keep(it) for it in directives):
            # A comment on a line of its own stays a comment, so that no blank line appears.
            lines[number - 1] = line[:column].rstrip() or f"{' ' * column}# -"
            removed = True
    if not removed:
        return None
    return "\n".join(lines)


def _comment_positions(text: str) -> list[tuple[int, int]]:
    """Return the line and the column at which each comment starts."""
    try:
        tokens = tokenize.generate_tokens(io.StringIO(text).readline)
        return [token.start for token in tokens if token.type == tokenize.COMMENT]
    except (tokenize.TokenError, SyntaxError):
        lines = enumerate(text.split("\n"), start=1)
        return [(number, line.index("#")) for number, line in lines if "#" in line]


def directive_pattern(words: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern for the directives of well-known tools, and for these words."""
    extra = [re.escape(word) for word in words if word.strip()]
    return re.compile("|".join([*_KNOWN_DIRECTIVES, *extra]), re.IGNORECASE | re.MULTILINE)


def garble_directives(change: Change, tree: Tree, pattern: re.Pattern[str], keep: Keep) -> Overlays:
    """Garble all directives of each file in which the change touches one, or the line below it."""
    overlays = Overlays()
    renamed_away = set(change.renames.values())
    for path in change.paths:
        if path not in tree or path in renamed_away or not _has_directives(tree, path, pattern):
            continue
        old_path = change.old_path(path)
        old_text = change.base.text(old_path)
        new_text = tree.text(path)
        hunks = change.hunks(path)
        removed = _lines_around(old_text, [hunk.old for hunk in hunks])
        added = _lines_around(new_text, [hunk.new for hunk in hunks])
        if pattern.search(removed) or pattern.search(added):
            overlays.change[path] = garble(new_text, pattern, keep)
            if old_path in change.base:
                overlays.base[old_path] = garble(old_text, pattern, keep)
    return overlays


def garble_added_directives(
    change: Change, tree: Tree, pattern: re.Pattern[str], keep: Keep
) -> dict[str, str]:
    """Return an overlay that garbles only the directives which a file has more of than it had."""
    overlay = {}
    for path in change.paths:
        if not _has_directives(tree, path, pattern):
            continue
        text = tree.text(path)
        old_text = change.base.text(change.old_path(path))
        gained = _count_directives(text, pattern) - _count_directives(old_text, pattern)
        lines = text.split("\n")
        for number in change.added_lines(path):
            if number <= len(lines) and _directive_in(lines[number - 1], pattern) in gained:
                lines[number - 1] = garble(lines[number - 1], pattern, keep)
        garbled = "\n".join(lines)
        if garbled != text:
            overlay[path] = garbled
    return overlay


def garble(text: str, pattern: re.Pattern[str], keep: Keep) -> str:
    """Garble all directives of a text, but those to keep."""

    def replacement(directive: re.Match[str]) -> str:
        if keep(directive):
            return directive[0]
        return _GARBLED

    return pattern.sub(replacement, text)


def _has_directives(tree: Tree, path: str, pattern: re.Pattern[str]) -> bool:
    if path.endswith(_NOT_CODE):
        return False
    text = tree.text(path)
    return "\0" not in text and pattern.search(text) is not None


def _count_directives(text: str, pattern: re.Pattern[str]) -> Counter[str]:
    directives = (_directive_in(line, pattern) for line in text.split("\n"))
    return Counter(directive for directive in directives if directive)


def _directive_in(line: str, pattern: re.Pattern[str]) -> str:
    """Return the line from its first directive on, or "" if it has none."""
    match = pattern.search(line)
    if match is None:
        return ""
    return line[match.start() :].strip()


def _lines_around(text: str, spans: list[range]) -> str:
    """Return the lines of these spans, each span with the line above it."""
    lines = text.split("\n")
    selected = []
    for span in spans:
        selected += lines[max(span.start - 2, 0) : span.stop - 1]
    return "\n".join(selected)
