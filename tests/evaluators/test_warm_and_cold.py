"""Over random edits, a runtime that has seen all earlier ones gives the verdict of a new one."""

import random
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from proofmill.evaluators.check_context import DiscardingSink
from proofmill.evaluators.evaluate import evaluate, sandboxes_for
from proofmill.evaluators.inputs import EvaluationInput, Policy
from proofmill.evaluators.runtime import open_runtime
from proofmill.sandbox import cache
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import Settings
from support.backends import ISOLATED, quickest, require
from support.repos import make_repo, write

PYPROJECT = '[project]\nname = "till"\nversion = "{}"\nscripts = {{till = "till.sums:{}"}}\n'
SUMS = "from till.rates import RATE\n\n\ndef total(n: int) -> int:\n    return {}\n\n\n"
SUMS += "def main() -> None:\n    print(total(2))\n"
TEST = "from till.sums import total\n\n\ndef test_total():\n    assert total(2) {}\n"
TEST += "# Enough test code for its rewritten assertions to be cached.\n" * 200
FACTS = """\
import importlib.metadata, pathlib, subprocess


def test_version():
    assert importlib.metadata.version("till") == "1.0"


def test_data():
    assert pathlib.Path("data/price").read_text() == "20"


def test_git():
    assert not subprocess.check_output(["git", "diff", "HEAD"])
    assert not subprocess.check_output(["git", "fsck", "--unreachable"])
"""
# The forms of each file. The first is the base's, and most others are of just the same size.
FORMS = {
    "src/till/sums.py": [SUMS.format(x) for x in ("n * RATE", "n + RATE", "RATE * n", "n * RATS")],
    "src/till/rates.py": ["RATE = 10\n", "RATE = 11\n", "RATE = ''\n", "RATE = (1\n", None],
    "src/till/__init__.py": ["", "import os\n"],
    "src/extra/__init__.py": [None, "A: int = 100\n", "A: int = 'a'\n"],
    "tests/test_sums.py": [*map(TEST.format, ("== 20", "== 22", "!= 21")), None],
    "tests/test_extra.py": [None, "def test_extra():\n    __import__('extra')\n"],
    "tests/conftest.py": [None, "collect_ignore = ['test_sums.py']\n"],
    "pyproject.toml": [
        PYPROJECT.format(*x) for x in (("1.0", "main"), ("2.0", "main"), ("1.0", "gone"))
    ],
    "data/price": ["20", "21", None],
    ".gitattributes": [None, "* text eol=crlf\n"],
}
ITEM = {"key": "prints", "text": "It prints 20", "command": {"run": "till | grep -x 20"}}
PLAN = {"version": 1, "tasks": [{"key": "till", "goal": "Add up.", "checklist": [ITEM]}]}
RESULT_CACHES = ("baselines", "builds", "rewritten", "scans", "mypy")


def verdict_of(runtime, change):
    """Return the verdict, without the details that hold durations and temporary names."""
    plan = Plan.model_validate(PLAN)
    inputs = EvaluationInput(change, runtime.settings, plan, plan.tasks)
    verdict = evaluate(runtime, inputs, Policy(), DiscardingSink())
    findings = [(f.check, f.code, f.status, f.message, f.place) for f in verdict.findings]
    return verdict.outcome, verdict.checks, findings, verdict.coded_notes


def cold_verdict_of(sandbox, change):
    """Return the verdict of a new runtime whose cache holds only the installed dependencies."""
    folder = cache.folder

    with tempfile.TemporaryDirectory() as empty, pytest.MonkeyPatch.context() as patch:

        def empty_folder(kind):
            if kind not in RESULT_CACHES:
                return folder(kind)
            Path(empty, kind).mkdir(exist_ok=True)
            return Path(empty, kind)

        patch.setattr(cache, "folder", empty_folder)
        with closing(open_backend(sandbox, print)) as backend:
            return verdict_of(open_runtime(backend, Settings(), None, print), change)


def random_edits(seed, number):
    """Each leaves one or two files unlike the base's, so that passes are not rare."""
    chance = random.Random(seed)
    for _ in range(number):
        paths = chance.sample(sorted(FORMS), chance.choice((1, 1, 2)))
        yield {path: chance.choice(FORMS[path][1:]) for path in paths}


def compare(folder, sandbox, seed, number):
    base = {path: forms[0] for path, forms in FORMS.items() if forms[0] is not None}
    repo, outcomes = make_repo(folder, base, {"tests/test_facts.py": FACTS}), set()
    with open_repository(repo) as repository, closing(open_backend(sandbox, print)) as backend:
        runtime = open_runtime(backend, Settings(), None, print)
        tree = repository.tree("HEAD")
        plan = Plan.model_validate(PLAN)
        for edit in random_edits(seed, number):
            wanted = sandboxes_for(runtime, runtime.environments.provide(tree), plan, plan.tasks)
            runtime.backend.prestart(wanted)
            files = {path: edit.get(path, forms[0]) for path, forms in FORMS.items()}
            write(repo, {p: t for p, t in files.items() if t is not None or (repo / p).exists()})
            change = Change(repository, repository.commit("HEAD"), repository.snapshot())
            cold = cold_verdict_of(sandbox, change)
            assert verdict_of(runtime, change) == cold, edit
            outcomes.add(cold[0])
            tree = change.tree
    assert {"passed", "failed"} <= outcomes


@pytest.mark.thorough
def test_a_few_edits(tmp_path):
    compare(tmp_path / "repo", quickest(), 4, 3)


@pytest.mark.thorough
@pytest.mark.parametrize("sandbox", ISOLATED)
def test_many_edits(tmp_path, sandbox):
    compare(tmp_path / "repo", require(sandbox), sandbox, 30)


@pytest.mark.thorough
def test_a_test_file_that_warns_as_it_compiles_fails_with_a_warm_cache_too(tmp_path):
    base = {path: forms[0] for path, forms in FORMS.items() if forms[0] is not None}
    warns = {"tests/test_warns.py": "def test_escape():\n    assert '\\d'\n"}
    repo, sandbox = make_repo(tmp_path / "repo", base, warns), quickest()
    with open_repository(repo) as repository, closing(open_backend(sandbox, print)) as backend:
        runtime = open_runtime(backend, Settings(), None, print)
        for edit, outcome in (
            ({"src/till/__init__.py": "A = 1\n"}, "passed"),
            ({"pytest.ini": "[pytest]\naddopts = -W error\n"}, "failed"),
        ):
            write(repo, edit)
            change = Change(repository, repository.commit("HEAD"), repository.snapshot())
            warm = verdict_of(runtime, change)
            assert warm[0] == outcome
        assert warm == cold_verdict_of(sandbox, change)
