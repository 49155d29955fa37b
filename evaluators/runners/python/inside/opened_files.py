"""Note which of the project's data files are opened, and by whose code."""

from __future__ import annotations

import os
import posixpath
import re
import sys
from pathlib import PurePath
from typing import Any

from .audit_events import call_on_event

_MOST_FILES = 50_000
_LONGEST_PATH = 500
_DOCUMENT = re.compile(r"\.(md|mdx|markdown|rst|adoc)$")
# Code, and what describes the project. A test that reads these checks them.
_NEVER_A_CASE = re.compile(
    r"\.(py[cid]?|so|lock)$|(^|/)(\.|node_modules/|requirements)"
    r"|(^|/)(pyproject\.toml|setup\.cfg|tox\.ini|package\.json|Cargo\.toml|MANIFEST\.in|Makefile"
    r"|Dockerfile|(VERSION|CHANGE|HISTORY|LICEN[CS]E|NEWS)[^/]*)$"
)


class OpenedFiles:
    """Hears of each file that is opened. The host takes one that only tests read for a case."""

    def __init__(self, work: str) -> None:
        self.is_collecting = True
        self._work = work.rstrip("/") + "/"
        self._installed = f"{sys.prefix}/"
        self._current_folder = os.getcwd  # Bound now, since tests replace it.
        self._readers: dict[str, set[str]] = {}
        call_on_event("open", self._note_open)

    def readers(self) -> dict[str, list[str]]:
        """Return each file with the project's modules that opened it."""
        return {path: sorted(readers) for path, readers in list(self._readers.items())}

    def project_path(self, file: object) -> str:
        """Return a path from the top of the project, or "" if it cannot be that of a case."""
        if type(file) is not str and not issubclass(type(file), PurePath):
            return ""
        path = str(file)
        if len(path) > _LONGEST_PATH or "\0" in path or path.endswith((".py", ".pyc")):
            return ""
        if not path.startswith("/"):
            path = f"{self._current_folder()}/{path}"
        path = posixpath.normpath(path)
        if not path.startswith(self._work) or _NEVER_A_CASE.search(path[len(self._work) :]):
            return ""
        return path[len(self._work) :]

    def _note_open(self, file: object, mode: object, flags: int) -> None:
        path = self.project_path(file)
        if not path or flags & 3 or len(self._readers) > _MOST_FILES:  # 3 masks the access mode.
            return
        # A test that reads a document as it runs is checking that document.
        if _DOCUMENT.search(path) and not self.is_collecting:
            return
        frame: Any = sys._getframe()
        while frame is not None and not frame.f_code.co_filename.startswith(self._work):
            # A framework that a test calls reads the source's files, such as Django its templates.
            if not self.is_collecting and frame.f_code.co_filename.startswith(self._installed):
                return
            frame = frame.f_back
        if frame is not None:
            reader = frame.f_code.co_filename[len(self._work) :]
            self._readers.setdefault(path, set()).add(reader)
