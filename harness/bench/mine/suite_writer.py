"""Where mined tasks go. Each arrives whole or not at all, and nothing there is replaced."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.benchmark.jsonl import JsonRow, read_rows
from proofmill.tasks.benchmark.model import BenchTask, TaskFile
from proofmill.tasks.benchmark.swebench import PROOFMILL_FIELD, as_instance
from proofmill.tasks.benchmark.task_folder import task_folders, write_task
from proofmill.tasks.benchmark.task_manifest import MANIFEST
from proofmill.tasks.errors import InputError

_UNFINISHED = ".proofmill-unfinished-"


class Output(Protocol):
    def has(self, name: str) -> bool: ...

    def add(self, task: BenchTask, start: Tree) -> None: ...


class Folders:
    """Each task holds a copy of its starting files, so the suite needs no repository."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file. Name a folder, or pass --format swebench.")
        strays = [p for p in path.glob("*") if not p.name.startswith(".") or p.name == ".git"]
        if (path / MANIFEST).exists() or (strays and not task_folders(path)):
            raise InputError(f"{path} holds files and is no suite. Name a new or empty folder.")
        for left in path.glob(f"{_UNFINISHED}*"):
            shutil.rmtree(left)

    def has(self, name: str) -> bool:
        folder = self._path / name
        if (folder.exists() or folder.is_symlink()) and not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} is in the way of a task of that name. Move it.")
        return folder.exists()

    def add(self, task: BenchTask, start: Tree) -> None:
        files = {path: TaskFile(entry.fetch(), entry.mode) for path, entry in start.items()}
        with tempfile.TemporaryDirectory(prefix=_UNFINISHED, dir=_made(self._path)) as folder:
            written = write_task(replace(task, start=files), Path(folder))
            written.rename(self._path / written.name)


class Instances:
    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a .jsonl file, or pass --format folders.")
        rows = self._rows() if path.exists() else []
        if rows is None or not all(PROOFMILL_FIELD in row.fields for row in rows):
            raise InputError(f"{path} exists, and `mine` did not write it. Name a new file.")
        self._names = {row.fields.get("instance_id") for row in rows}

    def _rows(self) -> list[JsonRow] | None:
        """None unless lines of UTF-8 can be added at its end."""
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

    def add(self, task: BenchTask, start: Tree) -> None:
        old = self._path.read_bytes() if self._path.exists() else b""
        old += b"\n" if old and not old.endswith(b"\n") else b""
        unfinished = _made(self._path.parent) / f"{_UNFINISHED}{self._path.name}"
        try:
            unfinished.write_bytes(old + as_instance(task).encode())
            if self._path.exists():
                shutil.copymode(self._path, unfinished)
            unfinished.replace(self._path)
        finally:
            unfinished.unlink(missing_ok=True)
        self._names.add(task.name)


FORMATS: dict[str, Callable[[Path], Output]] = {"folders": Folders, "swebench": Instances}


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder
