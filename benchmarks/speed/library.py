"""Evaluating the next attempt of a run on a small library, with two `examples` items, one hidden.

Each attempt edits the module. All its checks hold but mypy, which finds one new error, so the run
goes on. The time runs from the attempt's commit to its verdict. The baseline runs pytest, mypy and
ruff in a new container. A generator that answers at once leaves no time to start sandboxes ahead:
there, each timed attempt directly follows another.
"""

import time
from collections.abc import Iterator
from pathlib import Path

from cold import archive, docker_run, image_for
from measuring import Row, commit_all, in_turns, new_numbers, seconds
from stepping import SteppedRun

from proofmill.tasks.plan.model import Plan

_ROUNDS = 5
_THINKING_SECONDS = 5
_MODULE = "src/shelf/titles.py"
_FILES = {
    "pyproject.toml": (
        '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n\n'
        '[project]\nname = "shelf"\nversion = "1.0"\n'
    ),
    "src/shelf/__init__.py": "",
    _MODULE: 'def tidy(title: str) -> str:\n    return " ".join(title.split())\n',
    "tests/test_titles.py": (
        "import pytest\n\nfrom shelf.titles import tidy\n\n\n"
        '@pytest.mark.parametrize("title", ["A b", " A b", "A  b "])\n'
        'def test_tidy(title: str) -> None:\n    assert tidy(title) == "A b"\n'
    ),
}
_SLUG = '\n\ndef slug(title: str) -> str:\n    return tidy(title).lower().replace(" ", "-")\n'
_EXPECTED = {"shown": "passed", "unseen": "passed", "pytest": "passed", "mypy": "failed"}
_IN_TURN = "python -m pytest -q && ruff check . && (mypy . | grep 'Found 1 error')"


def _item(key: str, title: str, slug: str) -> dict[str, object]:
    examples = {"call": "shelf.titles:slug", "cases": [{"args": [title], "returns": slug}]}
    return {"key": key, "text": "A title has a slug", "examples": examples}


def _plan() -> Plan:
    items = [_item("shown", "A b", "a-b"), _item("unseen", " C  d", "c-d") | {"hidden": True}]
    task = {"key": "slug", "goal": "Make slugs.", "checklist": items}
    return Plan.model_validate({"version": 1, "tasks": [task]})


def measure(folder: Path) -> Iterator[Row]:
    commit_all(repo := folder / "shelf", _FILES)
    image, numbers = image_for(repo), new_numbers()

    def next_edit() -> dict[str, str]:
        mistyped = f"\n\ndef count() -> str:\n    return {next(numbers)}\n"
        return {_MODULE: _FILES[_MODULE] + _SLUG + mistyped}

    def after_thinking() -> float:
        time.sleep(_THINKING_SECONDS)
        return run.seconds_to_evaluate(next_edit(), _EXPECTED)

    def at_once() -> float:
        run.seconds_to_evaluate(next_edit(), _EXPECTED)
        return run.seconds_to_evaluate(next_edit(), _EXPECTED)

    def cold() -> float:
        time.sleep(_THINKING_SECONDS)  # The run is starting sandboxes, which must not slow this.
        files = archive(repo, next_edit())
        return seconds(lambda: docker_run(image, files, _IN_TURN))

    with SteppedRun().going(repo, _plan()) as run:
        slow, quick, baseline = in_turns(_ROUNDS, after_thinking, at_once, cold)
    what = "The next attempt on a small library, after a generator that takes 5 s"
    yield Row(what, slow, baseline, "s", "faster", 3)
    yield Row("The same, after one that answers at once", quick, baseline, "s", "faster", 1.5)
