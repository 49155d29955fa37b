"""An immutable set of files, read lazily from git or held in memory."""

import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Callable, ItemsView, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

FILE, EXECUTABLE, LINK = "100644", "100755", "120000"
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Entry:
    mode: str
    sha: str
    fetch: Callable[[], bytes] = field(compare=False, repr=False)
    derived: dict[object, Any] = field(default_factory=dict, compare=False, repr=False)

    @staticmethod
    def of(data: bytes, mode: str = FILE) -> "Entry":
        sha = hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()
        return Entry(mode, sha, lambda: data)


def folders_of(path: str) -> Iterator[str]:
    """`a/b` and then `a`, for `a/b/c`."""
    while path := path.rpartition("/")[0].rstrip("/"):
        yield path


def is_safe_path(path: str) -> bool:
    return not any(part.lower() in ("", ".", "..", ".git") for part in path.split("/"))


class Tree(Mapping[str, Entry]):
    def __init__(self, entries: Mapping[str, Entry] | None = None) -> None:
        self._entries = dict(entries or {})

    def __getitem__(self, path: str) -> Entry:
        return self._entries[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    # `Mapping` would provide these three, but several times slower.
    def __contains__(self, path: object) -> bool:
        return path in self._entries

    def get(self, path: str) -> Entry | None:  # type: ignore[override]
        return self._entries.get(path)

    def items(self) -> ItemsView[str, Entry]:
        return self._entries.items()

    @cached_property
    def folders(self) -> frozenset[str]:
        """The top is ""."""
        innermost = {path.rpartition("/")[0] for path in self._entries}
        return frozenset({"", *innermost, *(f for path in innermost for f in folders_of(path))})

    def named(self, *names: str) -> list[str]:
        """The files, in any folder, with one of these names."""
        return sorted(path for name in set(names) for path in self._by_name.get(name, ()))

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._entries:
            found[path.rpartition("/")[2]].append(path)
        return found

    def read(self, path: str) -> bytes | None:
        """A file's bytes. Links are followed, but never out of the tree."""
        for _ in range(8):
            entry = self._entries.get(path)
            if entry is None or entry.mode != LINK:
                return entry.fetch() if entry else None
            target = entry.fetch().decode(errors="replace")
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
        return None

    def text(self, path: str) -> str:
        """A file's text with plain line ends; empty if there is no such file."""
        data = self.read(path) or b""
        encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        return data.decode(encoding, "replace").replace("\r\n", "\n")

    def derive(self, path: str, from_text: Callable[[str], _T]) -> _T:
        """Worked out once for all the trees that share the file."""
        entry = self._entries[path]
        known = {} if entry.mode == LINK else entry.derived
        if from_text not in known:
            known[from_text] = from_text(self.text(path))
        result: _T = known[from_text]
        return result

    def overlay(self, changes: Mapping[str, Entry | str | None]) -> "Tree":
        """A copy with these files put in, or removed where None. What is in their way goes."""
        if not changes:
            return self
        added = {
            path: Entry.of(new.encode()) if isinstance(new, str) else new
            for path, new in changes.items()
            if new is not None
        }
        kept = self._entries.copy()
        for gone in (*changes, *(folder for path in added for folder in folders_of(path))):
            kept.pop(gone, None)
        if buried := tuple(f"{p}/" for p in added if p not in self._entries and p in self.folders):
            kept = {path: entry for path, entry in kept.items() if not path.startswith(buried)}
        return Tree(kept | added)

    def differences(self, other: "Tree") -> list[str]:
        """The paths that are not the same in both trees."""
        ours, theirs = self._entries, other._entries
        # Related trees share most of their entries, and identity is far quicker to compare.
        unshared = [path for path, entry in ours.items() if theirs.get(path) is not entry]
        changed = [path for path in unshared if theirs.get(path) != ours[path]]
        return sorted([*changed, *(theirs.keys() - ours.keys())])

    def digest(self) -> str:
        return self._digest

    @cached_property
    def _digest(self) -> str:
        rows = sorted([f"{path}\0{e.mode}{e.sha}\0" for path, e in self._entries.items()])
        return hashlib.sha256("".join(rows).encode(errors="surrogatepass")).hexdigest()
