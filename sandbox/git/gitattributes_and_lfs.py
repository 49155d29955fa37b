"""Converts files between what git stores and what a checkout holds: .gitattributes and Git LFS.

Git applies the attributes, in a scratch repository that has no settings. So no filter program can
run, and the result follows from the tree alone, whatever `core.autocrlf` is on this machine.
LFS objects are read and written on this machine, without running git-lfs.
"""

import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from proofmill.sandbox.git.command import Git, GitError
from proofmill.sandbox.git.tree import LINK, Entry, Tree
from proofmill.tasks.text_files import write_atomically

ATTRIBUTES_FILE = ".gitattributes"

_ENCODING = "working-tree-encoding"
_CONVERTING = ("text", "crlf", "eol", "ident", _ENCODING, "filter")
# Without one of these words, a checkout holds just what is stored.
_ALTERS_CHECKOUT = re.compile(rb"crlf|ident|working-tree-encoding|lfs")
_MAX_FILE_BYTES = 2**20
_SECONDS = 120

_VERSION_LINE = "version https://git-lfs.github.com/spec/v1\n"
_POINTER = re.compile(
    re.escape(_VERSION_LINE).encode() + rb"oid sha256:([0-9a-f]{64})\nsize (\d{1,18})\n"
)
_CHUNK_BYTES = 2**20

# Each sandbox gets a copy of every file.
_MAX_LFS_FILE_BYTES = 100 * 2**20
_MAX_LFS_TOTAL_BYTES = 2**30


@dataclass(frozen=True)
class Attributes:
    """The attributes of one file that bear on its content."""

    conversions: tuple[str, ...] = ()
    """Those that git applies by itself, as .gitattributes writes them."""
    is_lfs: bool = False

    @property
    def alters_checkout(self) -> bool:
        """True if git converts the file on the way out too, and not only on the way in."""
        return "eol=crlf" in self.conversions or "ident" in self.conversions or self.has_encoding

    @property
    def has_encoding(self) -> bool:
        return any(word.startswith(_ENCODING) for word in self.conversions)

    def without_encoding(self) -> "Attributes":
        kept = tuple(word for word in self.conversions if not word.startswith(_ENCODING))
        return replace(self, conversions=kept)


def _attribute_files(tree: Tree) -> dict[str, Entry]:
    """Return the tree's .gitattributes files. Git follows no link of that name."""
    return {path: tree[path] for path in tree.named(ATTRIBUTES_FILE) if tree[path].mode != LINK}


def _may_alter_checkout(files: Mapping[str, Entry]) -> bool:
    """Return False if under these .gitattributes files a checkout holds just what is stored."""
    return any(_ALTERS_CHECKOUT.search(entry.as_stored.fetch()) for entry in files.values())


def _read_attributes(files: Mapping[str, Entry], paths: Iterable[str]) -> dict[str, Attributes]:
    """Return the attributes that these .gitattributes files give to each path that has some."""
    listing = os.fsencode("\0".join(paths))
    if not files or not listing:
        return {}
    with _scratch_repository() as scratch:
        contents = {path: entry.as_stored.fetch() for path, entry in files.items()}
        for path, data in contents.items():
            if len(data) > _MAX_FILE_BYTES:
                raise GitError(f"{path} is larger than {_MAX_FILE_BYTES >> 20} MiB. Shorten it.")
        scratch.stage(contents)
        output = scratch.git("check-attr", "--cached", "--all", "-z", "--stdin", stdin=listing)

    fields = os.fsdecode(output).split("\0")[:-1]
    values: dict[str, dict[str, str]] = {}
    for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        if name in _CONVERTING:
            values.setdefault(path, {})[name] = value
    return {path: _attributes_from(found) for path, found in values.items()}


def _attributes_from(values: Mapping[str, str]) -> Attributes:
    words = []
    for name, value in sorted(values.items()):
        if name == "filter" or (name == _ENCODING and value in ("set", "unset")):
            continue
        if value == "set":
            words.append(name)
        elif value == "unset":
            words.append(f"-{name}")
        else:
            words.append(f"{name}={value}")
    return Attributes(tuple(words), is_lfs=values.get("filter") == "lfs")


def _to_checkout(files: list[tuple[Entry, Attributes]], algorithm: str) -> list[bytes]:
    """Return what a checkout holds of each stored file."""
    if not files:
        return []
    # `ident` writes the blob's id, which depends on the repository's kind of hash.
    with _scratch_repository(is_sha256=algorithm == "sha256") as scratch:
        names = scratch.name_files([attributes for _, attributes in files])
        scratch.stage({name: entry.fetch() for name, (entry, _) in zip(names, files, strict=True)})
        scratch.git("checkout-index", "--all")
        return [(scratch.folder / name).read_bytes() for name in names]


def _to_stored(files: list[tuple[bytes, Attributes, Entry | None]]) -> list[bytes]:
    """Return what `git add` would store of each file, given the version that it replaces.

    That version matters: `text=auto` leaves alone a file that was committed with CRLF.
    """
    if not files:
        return []
    with _scratch_repository() as scratch:
        names = scratch.name_files([attributes for _, attributes, _ in files])
        earlier = {}
        for name, (data, _, old) in zip(names, files, strict=True):
            (scratch.folder / name).write_bytes(data)
            if old is not None:
                earlier[name] = old.as_stored.fetch()
        scratch.stage(earlier)
        try:
            scratch.git("update-index", "--add", "--stdin", stdin="\n".join(names).encode())
        except _Refused:
            return _to_stored_one_by_one(files)
        # Read back under no attributes.
        scratch.name_files([])
        scratch.git("checkout-index", "--all", "--prefix=stored/")
        return [(scratch.folder / "stored" / name).read_bytes() for name in names]


def _to_stored_one_by_one(files: list[tuple[bytes, Attributes, Entry | None]]) -> list[bytes]:
    """Find the files that are not in their `working-tree-encoding`, and take them as UTF-8."""
    if len(files) > 1:
        middle = len(files) // 2
        return _to_stored(files[:middle]) + _to_stored(files[middle:])
    data, attributes, old = files[0]
    if not attributes.has_encoding:
        raise GitError("git cannot convert a file as .gitattributes asks.")
    return _to_stored([(data, attributes.without_encoding(), old)])


class _Refused(GitError):
    """A git command in the scratch repository ended with an error."""


@dataclass(frozen=True)
class _ScratchRepository:
    """An empty repository, whose files have names of our own. No path of a tree reaches a disk."""

    folder: Path

    def git(self, *args: str, stdin: bytes = b"") -> bytes:
        variables = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "HOME": f"{self.folder}/.git/no-home",
        }
        argv = ["git", "-c", "core.compression=0", "-c", "core.ignoreCase=false", *args]
        try:
            done = subprocess.run(
                argv,
                cwd=self.folder,
                env=variables,
                input=stdin,
                capture_output=True,
                timeout=_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise GitError(f"git took more than {_SECONDS} s to apply .gitattributes.") from None
        if done.returncode:
            errors = done.stderr.decode(errors="replace").strip()[-500:]
            raise _Refused(f"git could not apply .gitattributes: {errors}")
        return done.stdout

    def name_files(self, attributes: list[Attributes]) -> list[str]:
        """Return a file name for each of these sets of attributes, under which it applies."""
        groups: dict[Attributes, int] = {}
        names = []
        for number, each in enumerate(attributes):
            group = groups.setdefault(each, len(groups))
            names.append(f"{group}-{number}")
        rules = [f"{group}-* {' '.join(each.conversions)}\n" for each, group in groups.items()]
        (self.folder / ATTRIBUTES_FILE).write_bytes(os.fsencode("".join(rules)))
        return names

    def stage(self, files: Mapping[str, bytes]) -> None:
        """Put these bytes into the index, unconverted."""
        if not files:
            return
        copies = []
        for number, data in enumerate(files.values()):
            copies.append(f".git/copy-{number}")
            (self.folder / copies[-1]).write_bytes(data)
        listing = "\n".join(copies).encode()
        ids = self.git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listing).split()
        rows = [
            b"100644 %s\t%s\0" % (blob_id, os.fsencode(path))
            for path, blob_id in zip(files, ids, strict=True)
        ]
        self.git("update-index", "-z", "--index-info", stdin=b"".join(rows))


@contextmanager
def _scratch_repository(*, is_sha256: bool = False) -> Iterator[_ScratchRepository]:
    with tempfile.TemporaryDirectory(prefix="proofmill-") as folder:
        scratch = _ScratchRepository(Path(folder))
        options = ["--quiet", "--template="]
        if is_sha256:
            options.append("--object-format=sha256")
        scratch.git("init", *options)
        yield scratch


@dataclass(frozen=True)
class Pointer:
    """What git stores in place of a large file."""

    oid: str
    size: int

    @staticmethod
    def parse(data: bytes) -> "Pointer | None":
        match = _POINTER.fullmatch(data)
        if match is None:
            return None
        return Pointer(match[1].decode(), int(match[2]))

    def __bytes__(self) -> bytes:
        return f"{_VERSION_LINE}oid sha256:{self.oid}\nsize {self.size}\n".encode()


class LfsStore:
    """One repository's LFS objects."""

    def __init__(self, git: Git) -> None:
        self._git = git

    @cached_property
    def is_in_use(self) -> bool:
        """True if a checkout on this machine would turn pointers into files."""
        return bool(self._git.maybe("config", "--get-regexp", r"^filter\.lfs\.(smudge|process)$"))

    @cached_property
    def _folder(self) -> Path:
        storage = self._git.maybe("config", "lfs.storage") or "lfs"
        return self._git.common_dir / storage / "objects"

    def _path_of(self, pointer: Pointer) -> Path:
        return self._folder / pointer.oid[:2] / pointer.oid[2:4] / pointer.oid

    def load(self, pointer: Pointer, stored: Entry) -> Entry | None:
        """Return the file that a stored pointer stands for, or None if it is missing or damaged."""
        path = self._path_of(pointer)
        if not path.is_file() or path.stat().st_size != pointer.size:
            return None
        oid = hashlib.sha256()
        blob_id = hashlib.sha1(b"blob %d\0" % pointer.size, usedforsecurity=False)
        with path.open("rb") as file:
            for chunk in iter(lambda: file.read(_CHUNK_BYTES), b""):
                oid.update(chunk)
                blob_id.update(chunk)
        if oid.hexdigest() != pointer.oid:
            return None
        return Entry(stored.mode, blob_id.hexdigest(), path.read_bytes, stored=stored)

    def store(self, data: bytes) -> bytes:
        """Keep a file as an LFS object, and return what git is to store in its place."""
        if not data or Pointer.parse(data):
            return data
        pointer = Pointer(hashlib.sha256(data).hexdigest(), len(data))
        path = self._path_of(pointer)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data)
        return bytes(pointer)


class Converter:
    """Converts the files of one repository or submodule. Paths start at its top."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._lfs = LfsStore(git)
        self._converted: dict[tuple[Entry, Attributes], Entry] = {}
        self._lfs_files: dict[Entry, Entry | None] = {}
        self.lfs_pointers: set[str] = set()
        """The LFS files, in the trees converted so far, that had to stay pointers."""

    def checked_out(self, stored: Tree, prefix: str = "") -> dict[str, Entry]:
        """Return those files under `prefix` that a checkout holds otherwise than git stores."""
        rules = _attribute_files(stored)
        if not _may_alter_checkout(rules):
            return {}
        paths = [path for path in stored if path.startswith(prefix) and stored[path].mode != LINK]
        attributes = _read_attributes(rules, paths)

        wanted = {
            path: (stored[path], each) for path, each in attributes.items() if each.alters_checkout
        }
        new = [key for key in dict.fromkeys(wanted.values()) if key not in self._converted]
        for key, data in zip(new, _to_checkout(new, self._git.hash_algorithm), strict=True):
            entry, _ = key
            self._converted[key] = entry
            if data != entry.fetch():
                self._converted[key] = replace(Entry.of(data, entry.mode), stored=entry)
        files = {path: self._converted[key] for path, key in wanted.items()}
        in_lfs = stored.select(path for path, each in attributes.items() if each.is_lfs)
        return files | self._from_lfs(in_lfs)

    def _from_lfs(self, stored: Tree) -> dict[str, Entry]:
        """Return the files that these pointers stand for, the smallest first, up to the limits."""
        pointers = {}
        for path, entry in stored.items():
            pointer = Pointer.parse(entry.fetch())
            if pointer:
                pointers[path] = pointer

        files = {}
        total = 0
        for path in sorted(pointers, key=lambda path: (pointers[path].size, path)):
            entry = stored[path]
            size = pointers[path].size
            file = None
            if size <= _MAX_LFS_FILE_BYTES and total + size <= _MAX_LFS_TOTAL_BYTES:
                if entry not in self._lfs_files:
                    self._lfs_files[entry] = self._lfs.load(pointers[path], entry)
                file = self._lfs_files[entry]
            if file is None:
                self.lfs_pointers.add(path)
            else:
                files[path] = file
                total += size
        return files

    def stored(self, old: Tree, changes: Mapping[str, Entry | None]) -> dict[str, Entry | None]:
        """Return the changes to a stored tree in the form that checks out clean.

        If they alter attributes, the files that those apply to are converted too.
        """
        new = old.overlay(changes)
        old_rules = _attribute_files(old)
        rules = _attribute_files(new)
        paths = [path for path in changes if path in new and new[path].mode != LINK]
        attributes = _read_attributes(rules, paths)
        if rules != old_rules:
            unchanged = [path for path in new if path not in changes and new[path].mode != LINK]
            before = _read_attributes(old_rules, unchanged)
            for path, each in _read_attributes(rules, unchanged).items():
                if each != before.get(path):
                    attributes[path] = each.without_encoding()  # What is stored is UTF-8 already.

        contents = {}
        converting = []
        for path, each in attributes.items():
            if each.is_lfs and self._lfs.is_in_use:
                contents[path] = self._lfs.store(new[path].fetch())
            elif each.conversions:
                converting.append(path)
        files = [(new[path].fetch(), attributes[path], old.get(path)) for path in converting]
        contents.update(zip(converting, _to_stored(files), strict=True))

        result = dict(changes)
        for path, data in contents.items():
            if data != new[path].fetch():
                result[path] = Entry.of(data, new[path].mode)
        return result
