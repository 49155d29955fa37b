"""What differs between two trees, down to the lines."""

import difflib
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from proofmill.sandbox.git.command import GitError
from proofmill.sandbox.git.read_repository import Repository
from proofmill.sandbox.git.tree import Tree

_HUNK_HEADER = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--no-color")
_HUNKS_ONLY = ("--text", "-U0", "--inter-hunk-context=0", "--ignore-cr-at-eol")


@dataclass(frozen=True)
class Hunk:
    """One edit, as line numbers from 1. An empty range starts at the line that follows it."""

    old: range
    new: range


class Change:
    """A base and a target of one repository. Paths are relative to the project."""

    def __init__(self, repository: Repository, base: str | None, target: str) -> None:
        self.repository = repository
        self.base_id = base or repository.empty_tree
        self.target_id = target
        self.base = repository.tree(base)
        self.tree = repository.tree(target)
        self.paths = self.base.differences(self.tree)
        self._hunks: dict[str, list[Hunk]] = {}

    @cached_property
    def _visible_ids(self) -> tuple[str, str]:
        """The two trees as git may compare them: with nothing that the view keeps back."""
        return self.repository.visible_id(self.base_id), self.repository.visible_id(self.target_id)

    def _diff_tree(self, *options: str) -> list[str]:
        output = self.repository.git.diff("diff-tree", "-r", "-z", *options, *self._visible_ids)
        return output.split("\0")[:-1]

    @cached_property
    def renames(self) -> dict[str, str]:
        """Maps the new path of each renamed file to its path in the base."""
        relative = f"--relative={self.repository.prefix}"
        # Each rename has three fields: the status, the old path and the new path.
        fields = self._diff_tree("-M40%", "--diff-filter=R", "--name-status", relative)
        return dict(zip(fields[2::3], fields[1::3], strict=True))

    def outside_project(self) -> list[str]:
        """Return the changed paths, from the top, that lie outside the project's folder."""
        prefix = self.repository.prefix
        return [path for path in self._diff_tree("--name-only") if not path.startswith(prefix)]

    def old_path(self, path: str) -> str:
        """Return the path that a file had in the base."""
        return self.renames.get(path, path)

    def hunks(self, path: str) -> list[Hunk]:
        """Return the edits to a file, by the lines of `Tree.text`."""
        if path not in self._hunks:
            self._hunks[path] = self._find_hunks(path)
        return self._hunks[path]

    def _find_hunks(self, path: str) -> list[Hunk]:
        old_path = self.old_path(path)
        old = self.base.get(old_path)
        new = self.tree.get(path)
        if old == new:
            return []
        old_text = self.base.text(old_path)
        new_text = self.tree.text(path)
        if old and new:
            old_is_plain = _has_gits_lines(self.base, old_path, old_text)
            if not (old_is_plain and _has_gits_lines(self.tree, path, new_text)):
                return _compare_texts(old_text, new_text)
            blobs = (old.as_stored.sha, new.as_stored.sha)
            with suppress(GitError):  # A submodule's blobs are not in this repository.
                diff = self.repository.git.diff("diff", *_PLAIN_DIFF, *_HUNKS_ONLY, *blobs)
                return _parse_hunks(diff)
        return [Hunk(_all_lines(old_text), _all_lines(new_text))]

    def added_lines(self, path: str) -> set[int]:
        """Return the numbers of a file's lines that are new or edited."""
        return {line for hunk in self.hunks(path) for line in hunk.new}

    def old_lines(self, path: str, line: int) -> range:
        """Return where a line stood in the base: its own place, or the lines that it replaced."""
        shift = 0
        for hunk in self.hunks(path):
            if line in hunk.new:
                return hunk.old
            if line >= hunk.new.stop:
                shift = hunk.old.stop - hunk.new.stop
        return range(line + shift, line + shift + 1)

    def patch(self, *paths: str) -> str:
        """Return the unified diff of these paths, or of the whole project."""
        prefix = self.repository.prefix
        options = ("-p", "-r", "-M", *_PLAIN_DIFF, f"--relative={prefix}")
        pathspecs = [f":(literal){prefix}{path}" for path in paths]
        text = self.repository.git.diff("diff-tree", *options, *self._visible_ids, "--", *pathspecs)
        return text.encode(errors="surrogateescape").decode(errors="replace")


def _has_gits_lines(tree: Tree, path: str, text: str) -> bool:
    """Return whether git numbers a file's lines as its text does.

    Git counts LF bytes. Python also ends a line at a lone CR, or wherever its coding line says.
    And git compares what it stores, which a checkout may hold in another encoding.
    """
    data = tree.read(path) or b""
    stored = tree[path].stored
    if stored and stored.fetch().replace(b"\r\n", b"\n") != data.replace(b"\r\n", b"\n"):
        return False
    return data.count(b"\n") == text.count("\n")


def _compare_texts(old_text: str, new_text: str) -> list[Hunk]:
    matcher = difflib.SequenceMatcher(None, old_text.split("\n"), new_text.split("\n"))
    hunks = []
    for operation, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        if operation != "equal":
            old = range(old_start + 1, old_stop + 1)
            new = range(new_start + 1, new_stop + 1)
            hunks.append(Hunk(old, new))
    return hunks


def _parse_hunks(diff: str) -> list[Hunk]:
    return [
        Hunk(_parse_range(old_start, old_count), _parse_range(new_start, new_count))
        for old_start, old_count, new_start, new_count in _HUNK_HEADER.findall(diff)
    ]


def _parse_range(start: str, count: str) -> range:
    first = int(start)
    size = int(count or 1)
    if size == 0:
        first += 1  # Git names the line before an empty range.
    return range(first, first + size)


def _all_lines(text: str) -> range:
    return range(1, len(text.splitlines()) + 1)
