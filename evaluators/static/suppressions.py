"""Takes out Python's suppression comments on changed lines, to see what they hide."""

import io
import re
import tokenize
from collections.abc import Collection

from proofmill.sandbox.change import Change
from proofmill.sandbox.tree import Tree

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
