"""An immutable set of files, read lazily from git or held in memory."""

import codecs
import hashlib
import posixpath
import tokenize
from collections import defaultdict
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from proofmill.tasks.text_files import decode_lossy

# Git's file modes.
FILE = "100644"
EXECUTABLE = "100755"
LINK = "120000"

_MAX_LINKS = 8
_PYTHON_SUFFIXES = (".py", ".pyi", ".pyw")
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_T = TypeVar("_T")


_FLAGS_OFFSET = 4
_HASH_BASED = 0b01


@dataclass(frozen=True, slots=True)
class Entry:
    """One file of a tree. Entries are equal if their mode and blob id are."""

    mode: str
    sha: str
    """The id that it has in a SHA-1 repository, whatever the hash of its own."""
    fetch: Callable[[], bytes] = field(compare=False, repr=False)
    derived: dict[object, Any] = field(default_factory=dict, compare=False, repr=False)
    """The results that `Tree.derive` has cached."""
    stored: "Entry | None" = field(default=None, compare=False, repr=False)
    """What git stores, if .gitattributes gives a checkout something else."""

    @property
    def as_stored(self) -> "Entry":
        """The file as git stores it."""
        return self.stored or self

    @staticmethod
    def of(data: bytes, mode: str = FILE) -> "Entry":
        """Return an entry that holds these bytes in memory."""
        sha = hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()
        return Entry(mode, sha, lambda: data)


def top_folder(path: str) -> str:
    """Return the first part of a path: `a` for `a/b/c`."""
    return path.partition("/")[0]


def folders_of(path: str) -> Iterator[str]:
    """Yield the folders above a path, innermost first: `a/b` and then `a`, for `a/b/c`."""
    while True:
        path = path.rpartition("/")[0].rstrip("/")
        if not path:
            return
        yield path


def is_within(path: str, folder: str) -> bool:
    """Return True if the path is the folder or lies below it."""
    return not folder or path == folder or path.startswith(f"{folder}/")


def is_safe_path(path: str) -> bool:
    """Return whether a path is relative, stays below its top and keeps out of `.git`."""
    return not any(part.lower() in ("", ".", "..", ".git") for part in path.split("/"))


def _decode_other(data: bytes) -> str:
    """Decode a file that is not Python source. The encoding is guessed only if it is not UTF-8."""
    if not data.startswith(_UTF_16_MARKS):
        text = data.decode("utf-8-sig", "replace")
        # Zero bytes in one comment must not get the rest read as UTF-16, which no tool would do.
        if "\ufffd" not in text or "\0" in text:
            return text.replace("\r\n", "\n")
    return decode_lossy(data)


def _decode_python(data: bytes) -> str:
    """Decode source as Python does: by its coding line, or else as UTF-8, with universal newlines.

    Nothing is guessed. If a check read other text than Python runs, code could hide from it, for
    example in what looks like a comment under `# coding: utf-7`.
    """
    if data.startswith(_UTF_16_MARKS):
        return decode_lossy(data)  # Python refuses such a file, so it is only ever shown.
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # Python finds a coding line beside invalid UTF-8, where `tokenize` would give up.
    first_lines = [line.decode(errors="replace").encode() for line in data.split(b"\n", 2)[:2]]
    try:
        encoding, _ = tokenize.detect_encoding(iter(first_lines).__next__)
        text = data.decode(encoding)
        text.encode()  # Python refuses lone surrogates, which some codecs can produce.
    except (SyntaxError, LookupError, ValueError):
        return data.decode("utf-8-sig", "replace")
    return text


class Tree(Mapping[str, Entry]):
    """Maps each file's path, relative and with forward slashes, to its entry."""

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
        """Every folder that holds a file at any depth. The top is ""."""
        innermost = {path.rpartition("/")[0] for path in self._entries}
        folders = {"", *innermost}
        for folder in innermost:
            folders.update(folders_of(folder))
        return frozenset(folders)

    def without_bytecode(self) -> "Tree":
        """Return the tree without cached bytecode, which could run in place of its source."""
        return self.overlay(dict.fromkeys(self.bytecode))

    @cached_property
    def bytecode(self) -> list[str]:
        """The paths of Python's cached bytecode."""
        return [path for path in self._entries if is_cached_bytecode(path)]

    def named(self, *names: str) -> list[str]:
        """Return the paths of the files, in any folder, that have one of these names."""
        paths: list[str] = []
        for name in set(names):
            paths += self._paths_by_name.get(name, [])
        return sorted(paths)

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self._entries:
            paths[path.rpartition("/")[2]].append(path)
        return paths

    def read(self, path: str) -> bytes | None:
        """Return a file's bytes, or None. Links are followed, but never out of the tree."""
        for _ in range(_MAX_LINKS):
            entry = self._entries.get(path)
            if entry is None:
                return None
            if entry.mode != LINK:
                return entry.fetch()
            target = entry.fetch().decode(errors="replace")
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
        return None

    def text(self, path: str) -> str:
        """Return a file's text with LF line ends, or "" if there is no such file."""
        data = self.read(path)
        if not data:
            return ""
        if path.endswith(_PYTHON_SUFFIXES):
            return _decode_python(data)
        return _decode_other(data)

    def derive(self, path: str, from_text: Callable[[str], _T]) -> _T:
        """Return `from_text` of a file's text, computed once for all trees that share the file."""
        entry = self._entries[path]
        if entry.mode == LINK:  # Its target may differ from tree to tree.
            return from_text(self.text(path))
        # The same entry can stand under another name, and Python source is decoded differently.
        key = (from_text, path.endswith(_PYTHON_SUFFIXES))
        if key not in entry.derived:
            entry.derived[key] = from_text(self.text(path))
        result: _T = entry.derived[key]
        return result

    def select(self, paths: Iterable[str]) -> "Tree":
        """Return a tree of only these files."""
        return Tree({path: self._entries[path] for path in paths})

    def overlay(self, changes: Mapping[str, Entry | str | None]) -> "Tree":
        """Return a copy with these files put in, or removed where the value is None.

        A file or folder that is in the way of a new file is removed.
        """
        if not changes:
            return self
        entries = self._entries.copy()
        added: dict[str, Entry] = {}
        for path, content in changes.items():
            entries.pop(path, None)
            if isinstance(content, str):
                added[path] = Entry.of(content.encode())
            elif content is not None:
                added[path] = content

        replaced_folders = []
        for path in added:
            for folder in folders_of(path):
                entries.pop(folder, None)
            if path not in self._entries and path in self.folders:
                replaced_folders.append(f"{path}/")
        if replaced_folders:
            prefixes = tuple(replaced_folders)
            entries = {
                path: entry for path, entry in entries.items() if not path.startswith(prefixes)
            }
        return Tree(entries | added)

    def differences(self, other: "Tree") -> list[str]:
        """Return the sorted paths that are not the same in both trees."""
        paths = list(other._entries.keys() - self._entries.keys())
        for path, entry in self._entries.items():
            theirs = other._entries.get(path)
            # Related trees share most of their entries, and identity is far quicker to compare.
            if theirs is not entry and theirs != entry:
                paths.append(path)
        return sorted(paths)

    def digest(self) -> str:
        """Return a hash of every path, mode and blob id."""
        return self._digest

    @cached_property
    def _digest(self) -> str:
        rows = [f"{path}\0{entry.mode}{entry.sha}\0" for path, entry in self._entries.items()]
        return hashlib.sha256("".join(sorted(rows)).encode(errors="surrogatepass")).hexdigest()


def follow_links(tree: Tree, path: str) -> list[str]:
    """Return each link on the way to a path, and then the path at which they end."""
    links = []
    for _ in range(_MAX_LINKS):
        on_the_way = [*reversed(list(folders_of(path))), path]
        link = next((each for each in on_the_way if each in tree and tree[each].mode == LINK), None)
        if link is None:
            break
        links.append(link)
        target = tree[link].fetch().decode(errors="replace")
        path = posixpath.normpath(posixpath.join(link, "..", target) + path.removeprefix(link))
    return [*links, path]


def is_cached_bytecode(path: str) -> bool:
    """Return whether Python would look at this path for a module's bytecode."""
    return path.endswith(".pyc") and path.split("/")[-2:-1] == ["__pycache__"]


def survives_checkout(data: bytes) -> bool:
    """Return whether Python would run this bytecode in a fresh checkout.

    The usual kind holds its source's time, and is thrown away when that differs. The kind that
    holds a hash is believed wherever it is, whatever code it has (PEP 552).
    """
    return len(data) > _FLAGS_OFFSET and bool(data[_FLAGS_OFFSET] & _HASH_BASED)


def source_of(path: str) -> str:
    """Return the file that cached bytecode stands for."""
    folder, _, name = path.rpartition("__pycache__/")
    return f"{folder}{name.partition('.')[0]}.py"
