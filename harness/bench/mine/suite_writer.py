"""Writes mined tasks to a suite. Each is written whole or not at all, and none is replaced."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from filelock import Timeout

from proofmill.harness.bench.mine.harbor.export_task import export_task
from proofmill.sandbox import cache
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.benchmark.harbor import is_harbor_task
from proofmill.tasks.benchmark.jsonl import JsonRow, read_rows
from proofmill.tasks.benchmark.model import BenchTask, TaskFile
from proofmill.tasks.benchmark.swebench import PROOFMILL_FIELD, as_instance
from proofmill.tasks.benchmark.task_folder import task_folders, write_files, write_mined_task
from proofmill.tasks.benchmark.task_manifest import MANIFEST
from proofmill.tasks.errors import InputError
from proofmill.tasks.text_files import write_atomically

_UNFINISHED_PREFIX = ".proofmill-unfinished-"


class SuiteWriter(Protocol):
    """Adds tasks to a suite in one format."""

    def has(self, name: str) -> bool:
        """Return True if the suite already has a task of this name."""

    def add(self, task: BenchTask, starting_files: Tree) -> None:
        """Write a new task, or raise SkipCommit if the format cannot hold it."""


class FolderSuiteWriter:
    """Writes a folder for each task. It holds the starting files, so no repository is needed."""

    is_for_harbor = False

    def __init__(self, path: Path) -> None:
        self._path = path
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file. Name a folder, or pass --format swebench.")
        names = [child.name for child in path.glob("*")]
        has_content = any(name == ".git" or not name.startswith(".") for name in names)
        is_one_task = (path / MANIFEST).exists()
        if is_one_task or (has_content and not task_folders(path)):
            raise InputError(f"{path} holds files and is no suite. Name a new or empty folder.")
        if any(is_harbor_task(folder) != self.is_for_harbor for folder in task_folders(path)):
            raise InputError(f"{path} holds tasks of another --format. Name a new or empty folder.")
        for unfinished in path.glob(f"{_UNFINISHED_PREFIX}*"):
            shutil.rmtree(unfinished)

    def has(self, name: str) -> bool:
        folder = self._path / name
        if (folder.exists() or folder.is_symlink()) and not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} is in the way of a task of that name. Move it.")
        return folder.exists()

    def add(self, task: BenchTask, starting_files: Tree) -> None:
        files = {
            path: TaskFile(entry.fetch(), entry.mode) for path, entry in starting_files.items()
        }
        with self._unfinished_folder() as folder:
            written = write_mined_task(task, files, Path(folder))
            written.rename(self._path / written.name)

    def _unfinished_folder(self) -> tempfile.TemporaryDirectory[str]:
        self._path.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=_UNFINISHED_PREFIX, dir=self._path)


class HarborSuiteWriter(FolderSuiteWriter):
    """Writes a folder for each task, which the Harbor framework can build and run."""

    is_for_harbor = True

    def __init__(self, path: Path, sandbox: str | None) -> None:
        """`sandbox` is the one that the tasks are mined in, whose packages they pin."""
        super().__init__(path)
        self._sandbox = sandbox

    def add(self, task: BenchTask, starting_files: Tree) -> None:
        files = export_task(task, starting_files, self._sandbox)
        with self._unfinished_folder() as folder:
            written = Path(folder, task.name)
            write_files(written, files)
            written.rename(self._path / written.name)


class SweBenchSuiteWriter:
    """Appends each task to a JSONL file, as a SWE-bench instance."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a .jsonl file, or pass --format folders.")
        rows = self._existing_rows()
        if rows is None or not all(PROOFMILL_FIELD in row.fields for row in rows):
            raise InputError(f"{path} exists, and `mine` did not write it. Name a new file.")
        self._names = {row.fields.get("instance_id") for row in rows}

    def _existing_rows(self) -> list[JsonRow] | None:
        """Return the file's rows, or None if it is not plain JSONL that can be appended to."""
        if not self._path.exists():
            return []
        if not self._path.is_file():
            return None
        with self._path.open("rb") as file:
            if file.read(2) not in (b"", b'{"'):
                return None
        try:
            return read_rows(self._path)
        except InputError:
            return None

    def has(self, name: str) -> bool:
        return name in self._names

    def add(self, task: BenchTask, starting_files: Tree) -> None:
        content = b""
        if self._path.exists():
            content = self._path.read_bytes()
        if content and not content.endswith(b"\n"):
            content += b"\n"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._path, content + as_instance(task).encode())
        self._names.add(task.name)


def _writer(path: Path, format: str, sandbox: str | None) -> SuiteWriter:
    if format == "swebench":
        return SweBenchSuiteWriter(path)
    if format == "harbor":
        return HarborSuiteWriter(path, sandbox)
    return FolderSuiteWriter(path)


@contextmanager
def open_suite_writer(path: Path, format: str, sandbox: str | None) -> Iterator[SuiteWriter]:
    """Check that the suite can be written, and lock it against another `mine`."""
    resolved = path.resolve()
    existing = resolved
    while not existing.exists():
        existing = existing.parent
    is_under_a_file = existing != resolved and not existing.is_dir()
    if is_under_a_file or not os.access(existing, os.W_OK):
        raise InputError(f"{path} cannot be written, because of {existing}. Choose another --out.")
    try:
        lock = cache.lock(cache.key_of("mine", str(resolved))).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another `mine` is writing to {path}. Wait for it to end.") from None
    with lock:
        yield _writer(path, format, sandbox)
