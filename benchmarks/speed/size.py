"""proofmill's own time for one iteration, in a repository of 20,000 files and in one of 2,000.

Both are the demo app beside a made-up tree of modules, tests, pages and data. pytest, mypy and
ruff are set to look at the app alone. Each attempt edits a module and a test, so the tests run
twice, and an item calls a function. An iteration lasts from the model's answer to its next first
request. The checks are made to run one after another, so that no tool hides our work, and the
time inside those three tools is taken off.

Sandboxes are started while the model thinks. The second row gives it no time to.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

from measuring import Row, commit_all, in_turns, new_numbers, seconds
from stepping import SteppedRun, call, copy_demo_app

from proofmill.harness.record.events import Evaluated
from proofmill.sandbox.exec.client import SandboxClient
from proofmill.sandbox.exec.protocol import CommandResult
from proofmill.tasks.plan.model import Plan

_SIZES = (20_000, 2_000)
_THINKING_SECONDS = 10
_CASES = {"call": "shop.stock:stock", "cases": [{"args": [], "returns": -1}]}
_ITEM = {"key": "stock", "text": "No attempt gets this right", "examples": _CASES}
_PLAN = {"version": 1, "tasks": [{"key": "stock", "goal": "Count it.", "checklist": [_ITEM]}]}
_EXPECTED = {"stock": "failed", "pytest": "passed", "mypy": "passed", "ruff": "passed"}
_NAMES = ("module_{}.py", "part_{}.py", "tests/test_{}.py", "page_{}.md", "data_{}.json")
_APP_ALONE = {
    "[tool.mypy]\n": '[tool.setuptools]\npackages = ["shop"]\n\n[tool.mypy]\nfiles = ["shop"]\n',
    "[tool.ruff]\n": '[tool.ruff]\nextend-exclude = ["other"]\n',
}


def _make(repo: Path, size: int) -> None:
    copy_demo_app(repo)
    settings = (repo / "pyproject.toml").read_text()
    for old, new in _APP_ALONE.items():
        settings = settings.replace(old, new)
    files = {
        f"other/area_{n // 1000}/unit_{n // 25}/{_NAMES[n % 5].format(n)}": (
            "".join(f"def f{n}_{line}():\n    return {line}\n\n\n" for line in range(40))
        )
        for n in range(size)
    }
    commit_all(repo, files | {"pyproject.toml": settings, "tests/test_stock.py": ""})


def _is_tool(argv: Sequence[str]) -> bool:
    return "mypy" in argv or any(word.endswith(("/ruff", "/run.py")) for word in argv)


def measure(folder: Path) -> Iterator[Row]:
    in_tools: list[float] = []
    numbers, real_run = new_numbers(), SandboxClient.run

    def timed_run(sandbox: SandboxClient, argv: Sequence[str], **options: Any) -> CommandResult:
        done = real_run(sandbox, argv, **options)
        in_tools.append(done.seconds if _is_tool(argv) else 0)
        return done

    def attempt(run: SteppedRun) -> None:
        number = next(numbers)
        test = f"from shop.stock import stock\n\n\ndef test_it():\n    assert stock() == {number}\n"
        files = {"shop/stock.py": f"def stock() -> int:\n    return {number}\n"}
        files["tests/test_stock.py"] = test
        events = run.step([call("write", path=path, content=text) for path, text in files.items()])
        verdict = next(event.verdict for event in events if isinstance(event, Evaluated))
        if not _EXPECTED.items() <= {check.key: check.status for check in verdict.checks}.items():
            sys.exit(f"The attempt was given a wrong verdict: {verdict}")

    def own_time(run: SteppedRun, is_hasty: bool) -> Callable[[], float]:
        def iterate() -> float:
            if is_hasty:
                attempt(run)
            in_tools.clear()
            own = seconds(lambda: attempt(run)) - sum(in_tools)
            time.sleep(_THINKING_SECONDS)
            return own

        return iterate

    with ExitStack() as stack:
        stack.enter_context(patch.object(SandboxClient, "run", timed_run))
        lanes = "proofmill.evaluators.evaluate.ThreadPoolExecutor"
        stack.enter_context(patch(lanes, lambda _: ThreadPoolExecutor(1)))
        runs = []
        for size in _SIZES:
            _make(repo := folder / str(size), size)
            runs.append(stack.enter_context(SteppedRun().going(repo, Plan.model_validate(_PLAN))))
        times = in_turns(5, *(own_time(run, False) for run in runs))
        yield Row(
            "Own time for an iteration, 20,000 files against 2,000", *times, "s", "at most", 3
        )
        times = in_turns(1, *(own_time(run, True) for run in runs))
        yield Row("The same, with a model that answers at once", *times, "s", "at most", None)
