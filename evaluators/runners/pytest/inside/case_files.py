"""The pytest plugin that finds the documents and the data from which tests are made.

The host counts those as test files. Examples that sybil finds in source cannot be put back as a
file, so this plugin has sybil read the base's text instead.
"""

from __future__ import annotations

import contextlib
import io
import os
import posixpath
import re
import sys
from pathlib import Path, PurePath
from typing import Any

from ...python.inside.report import Send

_MOST_FILES = 50_000
_LONGEST_PATH = 500
_DOCUMENT = re.compile(r"\.(md|mdx|markdown|rst|adoc)$")
# Code, and what describes the project. A test that reads these checks them.
_NEVER_A_CASE = re.compile(
    r"\.(py[cid]?|so|lock)$|(^|/)(\.|node_modules/|requirements)"
    r"|(^|/)(pyproject\.toml|setup\.cfg|tox\.ini|package\.json|Cargo\.toml|MANIFEST\.in|Makefile"
    r"|Dockerfile|(VERSION|CHANGE|HISTORY|LICEN[CS]E|NEWS)[^/]*)$"
)


class CaseFilesPlugin:
    """Notes who opens the project's files, and which files hold tests or are their parameters."""

    def __init__(self, request: dict[str, Any], send: Send) -> None:
        self._send = send
        self._work = request["work"].rstrip("/") + "/"
        self._id_prefix = request.get("id_prefix", "")
        self._base_texts = request["doctests"]
        self._current_folder = os.getcwd  # Bound now, since tests replace it.
        self._is_collecting = True
        self._readers: dict[str, set[str]] = {}
        self._cases: set[str] = set()
        """Files that hold tests, and files and folders that a test gets as a parameter."""
        self._texts: dict[str, str] = {}
        """The text of each module in which sybil found examples."""
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            try:
                self._note_open(*arguments)
            except Exception:  # It would be raised in the code that opens the file.
                return

    def _note_open(self, file: object, mode: object, flags: int) -> None:
        path = self._project_path(file)
        if not path or flags & 3 or len(self._readers) > _MOST_FILES:  # 3 masks the access mode.
            return
        # A test that reads a document as it runs is checking that document.
        if _DOCUMENT.search(path) and not self._is_collecting:
            return
        frame: Any = sys._getframe()
        while frame is not None and not frame.f_code.co_filename.startswith(self._work):
            frame = frame.f_back
        if frame is not None:
            reader = frame.f_code.co_filename[len(self._work) :]
            self._readers.setdefault(path, set()).add(reader)

    def _project_path(self, file: object) -> str:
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

    def pytest_collectstart(self) -> None:
        documents = sys.modules.get("sybil.document")
        if documents is not None and self._base_texts:
            vars(documents)["open"] = self._open_base_version

    def _open_base_version(self, file: Any, *arguments: Any, **options: Any) -> Any:
        path = str(file)[len(self._work) :]
        if path in self._base_texts:
            return io.StringIO(self._base_texts[path])
        return Path(file).open(*arguments, **options)

    def pytest_itemcollected(self, item: Any) -> None:
        file = self._id_prefix + item.nodeid.partition("::")[0]
        source = Path(self._work, file)
        if not file.endswith(".py"):
            self._cases.add(self._project_path(source))
        elif type(item).__module__.startswith("sybil.") and file not in self._texts:
            self._texts[file] = source.read_text(encoding="utf-8", errors="replace")

        parameters = getattr(getattr(item, "callspec", None), "params", {})
        for value in parameters.values():
            # A bare word such as "docs" is seldom meant as a path.
            if type(value) is not str or "/" in value or "." in value:
                with contextlib.suppress(OSError, ValueError):  # It is no name for a file.
                    self._note_parameter(self._project_path(value))

    def _note_parameter(self, path: str) -> None:
        if not path or path in self._cases or not Path(self._work, path).exists():
            return
        # A package's own data belongs to the source, even if a test goes through all of it.
        folders = PurePath(path, "_").parents
        if not any(Path(self._work, each, "__init__.py").exists() for each in list(folders)[:-1]):
            self._cases.add(path)

    def pytest_collection_finish(self) -> None:
        self._is_collecting = False

    def pytest_sessionfinish(self) -> None:
        files: dict[str, list[str]] = {path: [] for path in self._cases if path}
        for path, readers in list(self._readers.items()):
            if self._cases.isdisjoint([path, posixpath.dirname(path) or path]):
                files[path] = sorted(readers)
            else:
                files[path] = []  # It is a case, even if the test hands it to the source.
        self._send("case_files", files=files, modules=self._texts)
