"""Evidence about a test that does not come from SymPy's runner, which code under test can patch."""

from __future__ import annotations

import contextlib
import inspect
import secrets
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ...python.inside.body_watcher import BodyWatcher
from ...python.inside.disabled_assertions import find_silent_assertions


def watch(function: Any, file: str) -> BodyWatcher:
    """Watch a test of that file. A function from elsewhere never counts as its body."""
    body = getattr(inspect.unwrap(function), "__code__", None)
    if body is None or body.co_filename != file:
        body = compile("", file, "exec")  # Code that nothing runs.
    sys.setprofile(None)  # Or a profiler that the source has set would blind the watcher.
    watcher = BodyWatcher(body)
    watcher.start(keeps_frame=True)
    return watcher


class _CanaryReporter:
    """Stands in for SymPy's reporter, so that the log and the exit status never show a canary."""

    has_passed = False

    def test_pass(self, *_: object) -> None:
        self.has_passed = True

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *_, **__: None


def canary_passes(runner: Any, run_file: Callable[[str], None], folder: str) -> bool:
    """Have SymPy's runner run a failing test with an unguessable name."""
    name = f"test_{secrets.token_hex(6)}"
    file = Path(folder, f"{name}.py")
    file.write_text(f"def {name}():\n    assert len('ab') == 3\n")
    real_reporter = runner._reporter
    reporter = runner._reporter = _CanaryReporter()
    with contextlib.suppress(Exception):
        run_file(str(file))
    runner._reporter = real_reporter
    return reporter.has_passed


def find_disabled_assertions(helpers: Any) -> Iterator[str]:
    """Return the name of each assertion, SymPy's among them, that accepts a false claim."""

    def probe_context() -> None:
        with helpers.raises(KeyError):
            pass

    probes = {"raises": lambda: helpers.raises(KeyError, int), "with raises": probe_context}
    return find_silent_assertions(probes)
