"""Runs pytest and reports what really ran, in signed lines.

The code under test shares this process, so nothing that pytest says is taken on trust: each file
gets a test that must fail, and a test counts only if its body was entered and raised nothing.
"""

from __future__ import annotations

import contextlib
import faulthandler
import hmac
import importlib
import json
import os
import secrets
import sys
import threading
import unittest
from collections.abc import Callable, Generator, Iterator
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

_DETAILED_FAILURES = 200
# Anchored, so that no comment can take code out of the count.
_NEVER_RUN = [
    r"^[ \t]*if (\w+\.)?TYPE_CHECKING:",
    r"^[ \t]*\.\.\.$",
    r"^[^#\n]*: \.\.\.$",
]
# Arguments with which each of unittest's assertions must fail.
_FALSE_CLAIMS = {
    (1, 2): "Equal AlmostEqual Is Greater GreaterEqual",
    (1, 1): "NotEqual IsNot Less",
    (2, 1): "LessEqual",
    (None,): "True IsNotNone",
    (1,): "False IsNone",
    ("a", "b"): "In Regex CountEqual",
    ("a", "a"): "NotIn",
    (1, str): "IsInstance",
    (KeyError, int): "Raises",
    (KeyError, "", int): "RaisesRegex",
}
Wrapper = Generator[None, Any, None]


class _OwnTools:
    """Finds pytest and coverage among the dependencies, even if the project has such modules."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if name not in ("pytest", "_pytest", "coverage"):
            return None
        return PathFinder.find_spec(name, [p for p in sys.path if p.startswith(sys.prefix)])


if not TYPE_CHECKING:
    JOB = json.load(sys.stdin)
    if not JOB["tests_the_tools"]:
        sys.meta_path.insert(0, _OwnTools)

import pytest  # noqa: E402


def _names(selector: str, test: str) -> bool:
    return test == selector or test.startswith((f"{selector}::", f"{selector}[", f"{selector}/"))


def _short(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 3]}\n[...]\n{text[-limit * 2 // 3 :]}"


class Watcher:
    def __init__(self, job: dict[str, Any], tell: Callable[..., None]) -> None:
        self._job = job
        self._tell = tell
        self._stack_file = os.open(job["stack_file"], os.O_WRONLY | os.O_CREAT)
        self._bodies: dict[str, Any] = {}
        self._collected: list[str] = []
        self._tripwires: set[str] = set()
        self._raised: str | None = None
        self._entered = True
        self._failures = 0
        self._allow_time()

    def _allow_time(self) -> None:
        seconds = self._job["test_seconds"]
        faulthandler.dump_traceback_later(seconds, file=self._stack_file, exit=True)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Wrapper:
        early_config.known_args_namespace.no_cov = True
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: Any) -> None:
        # One process and one order, to the end: every test is watched, and runs compare.
        settled = {"dist": "no", "tx": [], "numprocesses": 0, "maxfail": 0, "no_cov": True}
        settled |= {"stepwise": False, "usepdb": False, "randomly_seed": 0, "tbstyle": "short"}
        for name, value in settled.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)

    def pytest_itemcollected(self, item: Any) -> None:
        self._collected.append(item.nodeid)
        if isinstance(item, pytest.Function):
            self._bodies[item.nodeid] = getattr(item.function, "__code__", None)

    def pytest_collectreport(self, report: Any) -> None:
        self._allow_time()
        if not report.passed:
            self._tell("file", file=report.nodeid, **self._describe(report))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: Any) -> None:
        offered = {item.nodeid for item in session.items}
        doctests = dict(self._swap_doctests(session.items))
        items = [item for item in session.items if self._is_wanted(item.nodeid)]
        self._tell(
            "collected",
            tests=[item.nodeid for item in items],
            deselected=[test for test in self._collected if test not in offered],
            doctests=doctests,
        )
        session.items[:] = self._with_tripwires(items)

    def _is_wanted(self, test: str) -> bool:
        only, skip = self._job["only"], self._job["skip"]
        if test in skip or test.partition("::")[0] in skip or test.partition("[")[0] in skip:
            return False
        return only is None or any(_names(selector, test) for selector in only)

    def _swap_doctests(self, items: list[Any]) -> Iterator[tuple[str, str]]:
        """A doctest lives in the source, so its base version has to be put back here."""
        for item in items:
            if (found := getattr(item, "dtest", None)) is not None:
                yield item.nodeid, found.docstring
                if (
                    text := self._job["doctests"].get(item.nodeid, found.docstring)
                ) != found.docstring:
                    found.examples = sys.modules["doctest"].DocTestParser().get_examples(text)

    def _with_tripwires(self, items: list[Any]) -> list[Any]:
        last = {item.getparent(pytest.File): item for item in items}
        body = _tripwire_body(Path(self._job["stack_file"]).parent)
        woven = []
        for item in items:
            woven.append(item)
            parent = item.getparent(pytest.File)
            if last[parent] is item and isinstance(parent, pytest.Module):
                name = f"test_{secrets.token_hex(6)}"
                with contextlib.suppress(Exception):
                    tripwire = pytest.Function.from_parent(parent, name=name, callobj=body)
                    tripwire.fixturenames.clear()
                    self._tripwires.add(tripwire.nodeid)
                    woven.append(tripwire)
        return woven

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._allow_time()
        self._raised, self._entered = None, False
        if nodeid not in self._tripwires:
            self._tell("start", test=nodeid)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> Wrapper:
        body, previous = self._bodies.get(item.nodeid), sys.getprofile()

        def notice(frame: Any, *_: object) -> None:
            self._entered = self._entered or frame.f_code is body
            if self._entered:
                sys.setprofile(None)
                threading.setprofile(None)

        self._entered = body is None or previous is not None
        if not self._entered:
            threading.setprofile(notice)
            sys.setprofile(notice)
        outcome = yield
        if previous is None:
            sys.setprofile(None)
            threading.setprofile(None)
        if outcome.excinfo:
            self._raised = outcome.excinfo[0].__name__

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(self, call: Any) -> Wrapper:
        yield
        if call.excinfo is not None:
            self._raised = call.excinfo.typename

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        raised, self._raised = self._raised, None
        is_call = report.when == "call" and not hasattr(report, "context")
        if report.nodeid in self._tripwires:
            if is_call and report.passed:
                self._tell("tampered", how="a test that must fail was reported as passed")
        elif not report.passed:
            if report.failed or not hasattr(report, "context"):
                self._tell("result", test=report.nodeid, **self._describe(report))
        elif raised:
            message = f"it raised {raised}, yet was reported as passed"
            self._tell("result", test=report.nodeid, outcome="failed", message=message)
        elif is_call and not self._entered:
            message = "it was reported as passed, yet its body never ran"
            self._tell("result", test=report.nodeid, outcome="failed", message=message)
        elif is_call:
            outcome = "xpassed" if hasattr(report, "wasxfail") else "passed"
            self._tell("result", test=report.nodeid, outcome=outcome, seconds=report.duration)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if nodeid not in self._tripwires:
            self._tell("finish", test=nodeid)

    def _describe(self, report: Any) -> dict[str, Any]:
        if report.skipped:
            plain = isinstance(report.longrepr, tuple)
            reason = report.longrepr[2] if plain else f"xfail {getattr(report, 'wasxfail', '')}"
            return {"outcome": "skipped", "message": _short(reason.strip(), 300)}
        text = report.longreprtext
        errors = [line[1:].strip() for line in text.splitlines() if line.startswith("E ")]
        crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", None)
        message = crash or (errors or text.strip().splitlines() or ["failed"])[-1]
        if missing := [line for line in errors if line.startswith("fixture '")]:
            message = missing[0]
        self._failures += 1
        printed = "".join(f"\n--- {name}\n{_short(out, 600)}" for name, out in report.sections[:3])
        detail = _short(text, 3000) + printed if self._failures <= _DETAILED_FAILURES else ""
        return {"outcome": "failed", "message": _short(message, 400), "detail": detail}

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._allow_time()
        for name in _disarmed_assertions():
            self._tell("tampered", how=f"{name} no longer fails")


def _tripwire_body(folder: Path) -> Any:
    """A failing test that is imported as the project's are, through assertion rewriting."""
    name = f"test_{secrets.token_hex(6)}"
    folder.joinpath(f"{name}.py").write_text(f"def {name}():\n    assert len('ab') == 3\n")
    pytest.register_assert_rewrite(name)
    sys.path.append(str(folder))
    try:
        importlib.invalidate_caches()
        return getattr(importlib.import_module(name), name)
    finally:
        sys.path.remove(str(folder))


def _disarmed_assertions() -> Iterator[str]:
    case = unittest.TestCase()
    probes: dict[str, Callable[[], object]] = {
        "pytest.raises": _expect_error_in_vain,
        "pytest.approx": lambda: pytest.approx(1) == 2 or int("differs"),
        "pytest.fail": lambda: pytest.fail("on purpose"),
    }
    for arguments, claims in _FALSE_CLAIMS.items():
        for claim in claims.split():
            probes[f"assert{claim}"] = partial(getattr(case, f"assert{claim}"), *arguments)
    for name, probe in probes.items():
        with contextlib.suppress(BaseException):
            probe()
            yield name


def _expect_error_in_vain() -> None:
    with pytest.raises(KeyError):
        pass


@contextlib.contextmanager
def _measure(changed: dict[str, list[int]], tell: Callable[..., None]) -> Iterator[None]:
    """The base is traced too, so that tracing cannot be what tells the two apart."""
    try:
        import coverage
        from coverage.python import PythonFileReporter
    except ImportError:
        yield
        return
    paths = {path: str(Path(path).resolve()) for path in changed}
    patterns = ["".join("?" if c in "[]*" else c for c in path) for path in paths.values()]
    tracer = coverage.Coverage(data_file=None, config_file=False, include=patterns or ["/nothing"])
    tracer.set_option(
        "run:disable_warnings", ["no-data-collected", "trace-changed", "couldnt-parse"]
    )
    tracer.set_option("report:exclude_lines", _NEVER_RUN)
    tracer.start()
    yield
    tracer.stop()
    for path, lines in changed.items():
        with contextlib.suppress(Exception):
            _, statements, _, missed, _ = tracer.analysis2(paths[path])
            wanted = PythonFileReporter(paths[path], tracer).translate_lines(lines)
            counted = sorted(wanted.intersection(statements))
            tell("coverage", file=path, lines=counted, missed=sorted(wanted.intersection(missed)))


def _reporter(path: str, key: bytes) -> Callable[..., None]:
    # Bound now, since tests replace these functions.
    sink = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    write, encode, sign = os.write, json.JSONEncoder().encode, hmac.digest

    def tell(kind: str, **facts: Any) -> None:
        line = encode({"kind": kind, **facts}).encode()
        write(sink, sign(key, line, "sha256").hex().encode() + b" " + line + b"\n")

    return tell


def main(job: dict[str, Any]) -> None:
    tell = _reporter(job.pop("report_file"), job.pop("key").encode())
    leave = os._exit
    job["skip"] = set(job["skip"])
    sys.path[0] = str(Path.cwd())
    sys.argv = ["pytest", *job["args"]]
    with _measure(job["changed_lines"], tell):
        status = pytest.main(job["args"], plugins=[Watcher(job, tell)])
    tell("end", status=int(status))
    with contextlib.suppress(Exception):
        sys.stdout.flush()
    # Threads and exit handlers that the tests left behind have nothing more to say.
    leave(0)


if not TYPE_CHECKING:
    main(JOB)
