"""What differs between two trees, down to the lines."""

import re
from dataclasses import dataclass
from functools import cached_property

from proofmill.sandbox.git.repository import Repository

_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_PLAIN = ("--no-ext-diff", "--no-textconv", "--no-color")


@dataclass(frozen=True)
class Hunk:
    """Line numbers, from 1. An empty range starts at the line that follows it."""

    old: range
    new: range


def _lines(start: str, count: str) -> range:
    size = int(count or 1)
    first = int(start) + (size == 0)
    return range(first, first + size)


class Change:
    def __init__(self, repository: Repository, base: str | None, target: str) -> None:
        self.repository = repository
        self.base_id = base or repository.empty_tree
        self.target_id = target
        self.base = repository.tree(base)
        self.tree = repository.tree(target)
        self.paths = self.base.differences(self.tree)
        self._hunks: dict[str, list[Hunk]] = {}

    def _diff_tree(self, *options: str) -> list[str]:
        return self.repository.git.fields(
            "diff-tree", "-r", "-z", *options, self.base_id, self.target_id
        )

    @cached_property
    def renames(self) -> dict[str, str]:
        """New paths, each with the path that it had in the base."""
        relative = f"--relative={self.repository.prefix}"
        fields = self._diff_tree("-M40%", "--diff-filter=R", "--name-status", relative)
        return dict(zip(fields[2::3], fields[1::3], strict=True))

    def outside_project(self) -> list[str]:
        prefix = self.repository.prefix
        return [p for p in self._diff_tree("--name-only") if not p.startswith(prefix)]

    def old_path(self, path: str) -> str:
        return self.renames.get(path, path)

    def hunks(self, path: str) -> list[Hunk]:
        if path not in self._hunks:
            self._hunks[path] = self._find_hunks(path)
        return self._hunks[path]

    def _find_hunks(self, path: str) -> list[Hunk]:
        old_path = self.old_path(path)
        old, new = self.base.get(old_path), self.tree.get(path)
        if old == new:
            return []
        if old and new:
            options = (*_PLAIN, "--text", "-U0", "--inter-hunk-context=0", "--ignore-cr-at-eol")
            diff = self.repository.git.maybe("diff", *options, old.sha, new.sha)
            if diff is not None:
                return [Hunk(_lines(a, b), _lines(c, d)) for a, b, c, d in _HUNK.findall(diff)]
        sizes = [
            len(text.splitlines()) for text in (self.base.text(old_path), self.tree.text(path))
        ]
        return [Hunk(range(1, sizes[0] + 1), range(1, sizes[1] + 1))]

    def added_lines(self, path: str) -> set[int]:
        return {line for hunk in self.hunks(path) for line in hunk.new}

    def old_lines(self, path: str, line: int) -> range:
        """Where a line stood in the base: its own place, or the lines that its edit replaced."""
        shift = 0
        for hunk in self.hunks(path):
            if line in hunk.new:
                return hunk.old
            if line >= hunk.new.stop:
                shift = hunk.old.stop - hunk.new.stop
        return range(line + shift, line + shift + 1)

    def patch(self, *paths: str) -> str:
        prefix = self.repository.prefix
        options = ("-p", "-r", "-M", *_PLAIN, f"--relative={prefix}")
        names = [f":(literal){prefix}{path}" for path in paths]
        text = self.repository.git(
            "diff-tree", *options, self.base_id, self.target_id, "--", *names
        )
        return text.encode(errors="surrogateescape").decode(errors="replace")
