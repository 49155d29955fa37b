"""An immutable set of files, read lazily from git or held in memory."""

import hashlib
import posixpath
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

FILE, EXECUTABLE, LINK = "100644", "100755", "120000"


@dataclass(frozen=True)
class Entry:
    mode: str
    sha: str
    fetch: Callable[[], bytes] = field(compare=False, repr=False)

    @staticmethod
    def of(data: bytes, mode: str = FILE) -> "Entry":
        sha = hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()
        return Entry(mode, sha, lambda: data)


def folders_of(path: str) -> Iterator[str]:
    """`a/b` and then `a`, for `a/b/c`."""
    while path := posixpath.dirname(path):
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

    def overlay(self, changes: Mapping[str, Entry | str | None]) -> "Tree":
        """A copy with these files put in, or removed where None. What is in their way goes."""
        added = {
            path: Entry.of(new.encode()) if isinstance(new, str) else new
            for path, new in changes.items()
            if new is not None
        }
        gone = {*changes, *(folder for path in added for folder in folders_of(path))}
        new_files = tuple(f"{path}/" for path in added if path not in self._entries)
        kept = {
            path: entry
            for path, entry in self._entries.items()
            if path not in gone and not path.startswith(new_files)
        }
        return Tree(kept | added)

    def differences(self, other: "Tree") -> list[str]:
        """The paths that are not the same in both trees."""
        return sorted(path for path in {*self, *other} if self.get(path) != other.get(path))

    def digest(self) -> str:
        listing = sorted((path, entry.mode, entry.sha) for path, entry in self._entries.items())
        return hashlib.sha256(ascii(listing).encode()).hexdigest()
