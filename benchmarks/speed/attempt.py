"""Evaluating the next attempt of a run on the demo app: pytest, mypy, ruff and one browser item.

Each attempt edits a module. All its checks hold but mypy, which finds one new error, so the run
goes on. The time runs from the attempt's commit to its verdict. The model takes some seconds
over each attempt, as a real one does. In the second row each attempt also adds a file of tests,
so pytest runs twice: with the base's tests, and with the change's.
"""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from cold import archive, docker_run, image_for, with_browser
from measuring import Row, commit_all, in_turns, new_numbers, seconds
from stepping import SteppedRun, copy_demo_app

from proofmill.tasks.plan.model import Plan

_ROUNDS = 5
_THINKING_SECONDS = 3
_STEPS = [
    {"goto": "/"},
    {"click": {"role": "link", "name": "Sencha"}},
    {"expect": {"role": "main", "contains": "In stock"}},
]
_ITEM = {"key": "stock", "text": "A tea's page says that it is in stock", "browser": _STEPS}
_PLAN = {
    "version": 1,
    "app": {"start": "python -m flask --app shop run --port $PORT", "ready": "/"},
    "tasks": [{"key": "stock", "goal": "Show the stock.", "checklist": [_ITEM]}],
}
_EXPECTED = {"stock": "passed", "pytest": "passed", "mypy": "failed", "ruff": "passed"}
_PAGE, _MODULE = "shop/templates/product.html", "shop/catalogue.py"
_TEST = "def test_it() -> None:\n    assert str(1) == '1'\n"
_VISIT = """
import socket, sys, time
sys.path.append("/env/playwright")
from playwright.sync_api import expect, sync_playwright
with sync_playwright() as playwright:
    launch = playwright.chromium.launch
    browser = launch(executable_path="/usr/bin/chromium", args=["--disable-gpu"])
    while socket.socket().connect_ex(("127.0.0.1", 5000)):
        time.sleep(0.03)
    page = browser.new_page()
    page.goto("http://127.0.0.1:5000/")
    page.get_by_role("link", name="Sencha").click()
    expect(page.get_by_role("main")).to_contain_text("In stock")
"""
_IN_TURN = f"""python -m pytest -q && ruff check . && (mypy . | grep 'Found 1 error') &&
{{ python -m flask --app shop run & /opt/proofmill/bin/python -c '{_VISIT}'; }}"""


def measure(folder: Path) -> Iterator[Row]:
    copy_demo_app(repo := folder / "shop")
    commit_all(repo)
    image, numbers = with_browser(image_for(repo)), new_numbers()
    tests: dict[str, str] = {}
    page = (repo / _PAGE).read_text().replace("</div>", "<p>In stock</p></div>")

    def next_edit(adds_test: bool) -> dict[str, str]:
        mistyped = f"\n\ndef stock() -> str:\n    return {(number := next(numbers))}\n"
        if adds_test:
            tests[f"tests/test_{number}.py"] = _TEST
        return {_PAGE: page, _MODULE: (repo / _MODULE).read_text() + mistyped, **tests}

    def warm(adds_test: bool) -> float:
        time.sleep(_THINKING_SECONDS)
        files = next_edit(adds_test)
        return run.seconds_to_evaluate(files, _EXPECTED)

    def cold() -> float:
        time.sleep(_THINKING_SECONDS)  # The run is starting sandboxes, which must not slow this.
        files = archive(repo, next_edit(adds_test=False))
        return seconds(lambda: docker_run(image, files, _IN_TURN))

    with SteppedRun().going(repo, Plan.model_validate(_PLAN)) as run:
        times = in_turns(_ROUNDS, partial(warm, adds_test=False), cold)
        yield Row("The next attempt of a run on the demo app", *times, "s", "faster", 4)
        times = in_turns(3, partial(warm, adds_test=True), cold)
        yield Row("The same, when it adds a file of tests", *times, "s", "faster", None)
