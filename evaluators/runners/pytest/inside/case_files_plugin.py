"""The pytest plugin that finds the documents and the data from which tests are made.

The host counts those as test files. Examples that sybil finds in source cannot be put back as a
file, so this plugin has sybil read the base's text instead.
"""

from __future__ import annotations

import contextlib
import io
import posixpath
import sys
from pathlib import Path, PurePath
from typing import Any

from ...python.inside.opened_files import OpenedFiles
from ...python.inside.report import Send


class CaseFilesPlugin:
    """Reports the files that hold tests, are their parameters, or were opened."""

    def __init__(self, request: dict[str, Any], send: Send) -> None:
        self._send = send
        self._work = request["work"].rstrip("/") + "/"
        self._id_prefix = request.get("id_prefix", "")
        self._base_texts = request["doctests"]
        self._opened = OpenedFiles(request["work"])
        self._cases: set[str] = set()
        """Files that hold tests, and files and folders that a test gets as a parameter."""
        self._texts: dict[str, str] = {}
        """The text of each module in which sybil found examples."""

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
        if not file.endswith(".py"):
            self._cases.add(self._opened.project_path(Path(self._work, file)))
        elif type(item).__module__.startswith("sybil.") and file not in self._texts:
            self._texts[file] = Path(self._work, file).read_text(encoding="utf-8", errors="replace")

        parameters = getattr(getattr(item, "callspec", None), "params", {})
        for value in parameters.values():
            # A bare word such as "docs" is seldom meant as a path.
            if type(value) is not str or "/" in value or "." in value:
                with contextlib.suppress(OSError, ValueError):  # It is no name for a file.
                    self._note_parameter(self._opened.project_path(value))

    def _note_parameter(self, path: str) -> None:
        if not path or path in self._cases or not posixpath.exists(self._work + path):
            return
        # A package's own data belongs to the source, even if a test goes through all of it.
        folders = PurePath(path, "_").parents
        if not any(Path(self._work, each, "__init__.py").exists() for each in list(folders)[:-1]):
            self._cases.add(path)

    def pytest_collection_finish(self) -> None:
        self._opened.is_collecting = False

    def pytest_sessionfinish(self) -> None:
        files: dict[str, list[str]] = {path: [] for path in self._cases if path}
        for path, readers in self._opened.readers().items():
            if self._cases.isdisjoint([path, posixpath.dirname(path) or path]):
                files[path] = readers
            else:
                files[path] = []  # It is a case, even if the test hands it to the source.
        self._send("case_files", files=files, modules=self._texts)
