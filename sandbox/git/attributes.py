"""Converts files between what git stores and what a checkout holds, as .gitattributes says.

Git does the converting, in a scratch repository that has no settings. So no filter program can
run, and the result follows from the tree alone, whatever `core.autocrlf` is on this machine.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from proofmill.sandbox.git.command import GitError
from proofmill.sandbox.git.tree import LINK, Entry, Tree

ATTRIBUTES_FILE = ".gitattributes"

_ENCODING = "working-tree-encoding"
_CONVERTING = ("text", "crlf", "eol", "ident", _ENCODING, "filter")
# Without one of these words, a checkout holds just what is stored.
_ALTERS_CHECKOUT = re.compile(rb"crlf|ident|working-tree-encoding|lfs")
_MAX_FILE_BYTES = 2**20
_SECONDS = 120
_SHA1_DIGITS = 40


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


def attribute_files(tree: Tree) -> dict[str, Entry]:
    """Return the tree's .gitattributes files. Git follows no link of that name."""
    return {path: tree[path] for path in tree.named(ATTRIBUTES_FILE) if tree[path].mode != LINK}


def may_alter_checkout(files: Mapping[str, Entry]) -> bool:
    """Return False if under these .gitattributes files a checkout holds just what is stored."""
    return any(_ALTERS_CHECKOUT.search(entry.as_stored.fetch()) for entry in files.values())


def read_attributes(files: Mapping[str, Entry], paths: Iterable[str]) -> dict[str, Attributes]:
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


def to_checkout(files: list[tuple[Entry, Attributes]]) -> list[bytes]:
    """Return what a checkout holds of each stored file."""
    if not files:
        return []
    # `ident` writes the blob's id, which depends on the repository's kind of hash.
    is_sha256 = len(files[0][0].sha) > _SHA1_DIGITS
    with _scratch_repository(is_sha256=is_sha256) as scratch:
        names = scratch.name_files([attributes for _, attributes in files])
        scratch.stage({name: entry.fetch() for name, (entry, _) in zip(names, files, strict=True)})
        scratch.git("checkout-index", "--all")
        return [(scratch.folder / name).read_bytes() for name in names]


def to_stored(files: list[tuple[bytes, Attributes, Entry | None]]) -> list[bytes]:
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
        return to_stored(files[:middle]) + to_stored(files[middle:])
    data, attributes, old = files[0]
    if not attributes.has_encoding:
        raise GitError("git cannot convert a file as .gitattributes asks.")
    return to_stored([(data, attributes.without_encoding(), old)])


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
