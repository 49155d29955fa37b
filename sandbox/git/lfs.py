"""Reads and writes the objects of Git LFS on this machine, without running git-lfs."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from proofmill.sandbox.git.command import Git
from proofmill.sandbox.git.tree import Entry
from proofmill.tasks.text_files import write_atomically

_VERSION_LINE = "version https://git-lfs.github.com/spec/v1\n"
_POINTER = re.compile(
    re.escape(_VERSION_LINE).encode() + rb"oid sha256:([0-9a-f]{64})\nsize (\d{1,18})\n"
)
_CHUNK_BYTES = 2**20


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
        common_dir = self._git.folder / self._git("rev-parse", "--git-common-dir")
        return common_dir / (self._git.maybe("config", "lfs.storage") or "lfs") / "objects"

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
