"""Record the changed statements that run before Python 3.12, by compiling them with line markers.

Tracing would slow every line of the suite, and tests can tell that they are traced.
"""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import SourceFileLoader
from mmap import mmap
from types import CodeType, ModuleType
from typing import Any

from .audit_events import call_on_event
from .changed_statements import ChangedStatements, code_objects
from .insert_markers import MARKS, MarkerInserter
from .line_recorders import LineRecorder


class MarkerRecorder(LineRecorder):
    """Marks the changed files as they are imported. One that runs without markers is incomplete."""

    def __init__(self, files: Mapping[str, ChangedStatements]) -> None:
        super().__init__(files)
        self._files = files
        self._on_marking: Callable[[], object] | None = None
        self._outer_coverage: Any = None
        self._gettrace = sys.gettrace  # Bound now, since tests replace it.
        self._unmarked_offsets = {path: offset for offset, path in enumerate(files)}
        """For each file, the byte that says that it ran without markers."""
        self._offsets: dict[str, dict[int, int]] = {}
        size = len(files)
        for path, statements in files.items():
            numbered = enumerate(sorted(statements.lines), size)
            self._offsets[path] = {line: offset for offset, line in numbered}
            size += len(statements.lines)
        self._marks = mmap(-1, size + 1)  # Shared with forked processes.

    def start(self) -> None:
        """Watch for changed files that run without markers."""
        if not self._files:
            return
        for module in list(sys.modules.values()):
            if type(module) is ModuleType:
                self._note_unmarked(self.path_of(vars(module).get("__file__")))
        call_on_event("exec", self._on_exec)
        coverage = getattr(sys.modules.get("coverage"), "Coverage", None)
        if hasattr(coverage, "current"):  # From version 5.
            self._outer_coverage = sys.modules["coverage"].Coverage.current()

    def insert_markers(self, on_marking: Callable[[], object]) -> None:
        """Mark the files that are imported from now on, and call `on_marking` before each."""
        if not self._files:
            return
        self._on_marking = on_marking
        setattr(builtins, MARKS, self._marks)
        SourceFileLoader.get_code = _GetCode(self._marked_code)  # type: ignore[method-assign,assignment]
        if "_pytest.assertion.rewrite" in sys.modules:
            self._hook_assertion_rewriting(sys.modules["_pytest.assertion.rewrite"])

    def stop(self) -> None:
        for path, offsets in self._offsets.items():
            self.lines[path].update(line for line in offsets if self._marks[offsets[line]])
            if self._marks[self._unmarked_offsets[path]] and path not in self.measured_by_project:
                self.incomplete.add(path)
        if self._outer_coverage is not None:
            self.incomplete -= self._read(self._outer_coverage)

    def _on_exec(self, code: CodeType) -> None:
        path = self.path_of(code.co_filename)
        if path and not _has_markers(code):
            self._note_unmarked(path)

    def _note_unmarked(self, path: str | None) -> None:
        if path:
            self._marks[self._unmarked_offsets[path]] = 1

    def _path_to_mark(self, name: object) -> str | None:
        # The project's own coverage gets the code as it is, and then tells us what it has seen.
        if self._gettrace() is not None:
            return None
        return self.path_of(name)

    def _mark(self, tree: ast.Module, source: bytes, path: str) -> None:
        """Insert all of a file's markers, unless a test has rewritten it."""
        if source == self._files[path].source and self._on_marking:
            self._on_marking()
            MarkerInserter(self._files[path], self._offsets[path]).mark(tree)

    def _marked_code(self, loader: SourceFileLoader) -> CodeType | None:
        """Return a changed file's code, for which no .pyc file is read or written."""
        try:
            path = self._path_to_mark(loader.path)
            if not path or not _compiles_as_usual(loader):
                return None
            source = loader.get_data(loader.path)
            tree = ast.parse(source, loader.path)
            self._mark(tree, source, path)
            return compile(tree, loader.path, "exec", dont_inherit=True)
        except Exception:  # If the file is at fault, Python's own loader raises it again.
            return None

    def _hook_assertion_rewriting(self, rewrite: Any) -> None:
        """Mark the modules that pytest compiles by itself, such as all those of a plugin."""
        rewrite_asserts = rewrite.rewrite_asserts
        read_pyc = rewrite._read_pyc
        write_pyc = rewrite._write_pyc

        def mark_and_rewrite(tree: Any, source: bytes, *args: Any, **kwargs: Any) -> Any:
            path = args and self._path_to_mark(args[0])
            if path:
                try:
                    self._mark(tree, source, path)
                except Exception:
                    self._note_unmarked(path)
            return rewrite_asserts(tree, source, *args, **kwargs)

        def read_unless_marked(source: object, *args: Any, **kwargs: Any) -> Any:
            if self._path_to_mark(str(source)):
                return None
            return read_pyc(source, *args, **kwargs)

        def write_unless_marked(state: Any, code: CodeType, *args: Any, **kwargs: Any) -> Any:
            if self.path_of(code.co_filename):
                return False
            return write_pyc(state, code, *args, **kwargs)

        rewrite.rewrite_asserts = mark_and_rewrite
        rewrite._read_pyc = read_unless_marked
        rewrite._write_pyc = write_unless_marked


class _GetCode:
    """Stands in for `SourceFileLoader.get_code`. A wrapper would show in an import's traceback."""

    def __init__(self, marked_code: Callable[[SourceFileLoader], CodeType | None]) -> None:
        self._marked_code = marked_code
        self._original: Any = SourceFileLoader.get_code

    def __get__(self, loader: SourceFileLoader | None, owner: type | None = None) -> Any:
        code = loader and self._marked_code(loader)
        if code is None:
            return self._original.__get__(loader, owner)
        return lambda fullname: code


def _compiles_as_usual(loader: SourceFileLoader) -> bool:
    """Return False for a loader that may transform the code, as that of typeguard does."""
    if type(loader) is not SourceFileLoader:
        return False
    code = getattr(loader.source_to_code, "__code__", None)
    return code is not None and code.co_filename.startswith("<frozen importlib")


def _has_markers(code: CodeType) -> bool:
    return any(MARKS in each.co_names for each in code_objects(code))
