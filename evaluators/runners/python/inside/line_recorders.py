"""Record which lines of some files run, by `sys.monitoring` or by a trace function."""

from __future__ import annotations

import contextlib
import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from os.path import realpath
from typing import Any

# Python keeps the other ids for debuggers, coverage and profilers, and Hypothesis takes 3.
_TOOL_ID = 4


class LineRecorder:
    """Collects the lines that run in some files, which are known by their real paths."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.lines: dict[str, set[int]] = {path: set() for path in paths}
        self.incomplete: set[str] = set()
        """The files in which a line may have run unseen."""
        self.measured_by_project: set[str] = set()
        """The files that the project's own coverage has measured, in all processes."""
        self._folder = os.getcwd()  # noqa: PTH109
        self._stat = os.stat  # Bound now, since tests replace the functions that `realpath` calls.
        self._paths_by_name: dict[str, str | None] = {}
        self._paths_by_inode = {}
        for path in self.lines:
            with contextlib.suppress(OSError):
                self._paths_by_inode[self._stat(path)[1:3]] = path

    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def path_of(self, name: object) -> str | None:
        """Return the recorded file that a code object or a module names, if it is one."""
        if type(name) is not str:
            return None
        if name not in self._paths_by_name:
            try:
                self._paths_by_name[name] = self._paths_by_inode.get(self._stat(name)[1:3])
            except (OSError, ValueError):
                self._paths_by_name[name] = None
        return self._paths_by_name[name]

    def export(self) -> dict[str, list[int]]:
        """Return the lines so far, for a forked process to hand to its parent's `add`."""
        return {path: list(lines) for path, lines in self.lines.items() if lines}

    def add(self, lines: Mapping[str, list[int]]) -> None:
        for path, numbers in lines.items():
            self.lines[path].update(numbers)

    def add_measured_by(self, coverage: Any) -> None:
        """Take over what the project's own `Coverage` has measured, also in subprocesses."""
        self.measured_by_project |= self._read(coverage)

    def _read(self, coverage: Any) -> set[str]:
        """Add the lines that a `Coverage` has seen, and return the files that it knows."""
        known: set[str] = set()
        if not self.lines:
            return known
        with contextlib.suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            data = coverage.get_data()
            for name in data.measured_files():
                path = realpath(os.path.join(self._folder, name))  # noqa: PTH118
                if path in self.lines:
                    self.lines[path].update(data.lines(name) or ())
                    known.add(path)
        return known


class MonitoringRecorder(LineRecorder):
    """For Python 3.12 and later. It sets no trace function, and hears of each line only once."""

    def start(self) -> None:
        monitoring = vars(sys)["monitoring"]

        def on_start(code: Any, _offset: int) -> object:
            if self.path_of(code.co_filename):
                monitoring.set_local_events(_TOOL_ID, code, monitoring.events.LINE)
            return monitoring.DISABLE

        def on_line(code: Any, number: int) -> object:
            path = self.path_of(code.co_filename)
            if path:
                self.lines[path].add(number)
            return monitoring.DISABLE

        monitoring.use_tool_id(_TOOL_ID, "proofmill")
        monitoring.register_callback(_TOOL_ID, monitoring.events.PY_START, on_start)
        monitoring.register_callback(_TOOL_ID, monitoring.events.LINE, on_line)
        monitoring.set_events(_TOOL_ID, monitoring.events.PY_START)

    def stop(self) -> None:
        with contextlib.suppress(Exception):
            vars(sys)["monitoring"].set_events(_TOOL_ID, 0)


class TracingRecorder(LineRecorder):
    """For older Pythons. It is slow and tests can tell, so it serves no run that is judged."""

    def start(self) -> None:
        import threading

        self._tracers = {path: _line_tracer(lines) for path, lines in self.lines.items()}
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def stop(self) -> None:
        if sys.gettrace() != self._on_call:  # A test has ended the tracing.
            self.incomplete = set(self.lines)
        sys.settrace(None)

    def _on_call(self, frame: Any, _event: str, _argument: object) -> Any:
        return self._tracers.get(self.path_of(frame.f_code.co_filename) or "")


def _line_tracer(lines: set[int]) -> Any:
    def on_event(frame: Any, event: str, _argument: object) -> Any:
        if event == "line":
            lines.add(frame.f_lineno or 0)
        return on_event

    return on_event
