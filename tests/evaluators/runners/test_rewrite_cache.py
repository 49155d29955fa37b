"""pytest takes cached code where rewriting would give the same, and nowhere else."""

import json

import pytest

from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.pytest import rewrite_cache
from proofmill.sandbox import cache
from proofmill.sandbox.env.discovery.model import TestCommand
from support.pytest_runs import pytest_runner

# Writes into the log which files pytest rewrites.
CONFTEST = """\
import os, sys

rewritten = set()


def note(event, args):
    if event == "compile" and sys._getframe(1).f_code.co_name == "_rewrite_test":
        rewritten.add(os.path.basename(sys._getframe(1).f_locals["fn"]))


sys.addaudithook(note)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line("REWRITTEN " + " ".join(sorted(rewritten)))
"""
PLAIN = f"""\
import os

# {"padding " * 2000}


def test_explains():
    assert [1, 2] == [1, 3]


def test_set_order():
    assert not [n for n in {{8, 0, 16, 24}}] + [s for s in {{"a", "b", "c", "d"}}]


def test_files():
    assert not ",".join(sorted(os.listdir("__pycache__")))
"""
FILES = {
    "conftest.py": CONFTEST,
    "pytest.ini": "[pytest]\nfilterwarnings = error\n",
    "source.py": "A = 1\n",
    "test_plain.py": PLAIN,
    "test_escape.py": "def test_it():\n    assert '\\d'\n",
    "test_tuple.py": "def test_it():\n    assert (0, 'always true')\n",
    "test_broken.py": "def test_it(:\n",
}
DROPS_ASSERTS = """
from _pytest.assertion.rewrite import AssertionRewriter

AssertionRewriter.visit_Assert = lambda self, node: [__import__("ast").Pass(lineno=1, col_offset=0)]
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    folder = cache.folder
    monkeypatch.setattr(
        cache, "folder", lambda kind: tmp_path if kind == "rewritten" else folder(kind)
    )


def fill_cache(workspace):
    """Cache the test files, and return how many sandboxes that took."""
    tree = workspace.tree
    backend = workspace.backend
    if backend.name == "none":
        pytest.skip("MISSING an isolated sandbox")
    work = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "in_background", work.append)
        tests = tree.select(path for path in tree if path.startswith(("test_", "conftest")))
        rewrite_cache.rewrite_in_background(backend, workspace.environment, tests)
    before = list(backend.first_options)
    for each in work:
        each()
    assert backend.first_options == before  # No standby process starts such a sandbox ahead.
    return len(work)


def observe(runner, workspace):
    """Return a run's results, and the files that pytest rewrote in it."""
    # Before Python 3.12, our line markers hook the rewriter too.
    changed = {path: [1] for path in workspace.tree if path == "source.py"}
    run = runner.run(workspace, RunOptions(changed_lines=changed))
    results = {test: (each.outcome, each.message) for test, each in run.results.items()}
    rewritten = run.log.partition("REWRITTEN")[2].partition("\n")[0].split()
    return (results, run.tampering, run.altered), rewritten


def test_only_files_that_compile_in_silence_are_cached():
    with pytest_runner(FILES, python="3.11") as (runner, workspace):
        cold, rewritten = observe(runner, workspace)
        assert "test_plain.py" in rewritten
        assert fill_cache(workspace) == 1
        warm, rewritten = observe(runner, workspace)
        assert "test_plain.py" not in rewritten
        assert warm == cold
        results = warm[0]
        assert "[1, 2] == [1, 3]" in results["test_plain.py::test_explains"][1]
        assert results["test_escape.py"][0] == results["test_tuple.py"][0] == "failed"
        assert fill_cache(workspace) == 0

        # A sandbox learns nothing of a file that it lacks, such as a hidden test.
        environment, tree = workspace.environment, workspace.tree
        assert len(rewrite_cache.rewritten_code(environment, tree, RunOptions())) == 2
        for edit in (None, "def test_other(): pass\n"):
            other = tree.overlay({"test_plain.py": edit})
            assert len(rewrite_cache.rewritten_code(environment, other, RunOptions())) == 1
        for options in (
            RunOptions(places=["test_escape.py"]),
            RunOptions(changed_lines={"test_plain.py": [1]}),
        ):
            assert len(rewrite_cache.rewritten_code(environment, tree, options)) == 1


@pytest.mark.parametrize(
    ("files", "command"),
    [
        pytest.param({"conftest.py": CONFTEST + DROPS_ASSERTS}, None, id="patched rewriter"),
        pytest.param(
            {"conftest.py": CONFTEST + "open('test_plain.py', 'a').write('def test_new(): 1/0')"},
            None,
            id="file rewritten by the run",
        ),
        pytest.param(
            {"pytest.ini": "[pytest]\nenable_assertion_pass_hook = true\n"},
            None,
            id="pass hook",
            marks=pytest.mark.thorough,
        ),
        pytest.param(
            {},
            TestCommand(variables={"PYTHONOPTIMIZE": "1"}),
            id="optimised",
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_the_cache_is_not_used_where_rewriting_could_differ(files, command):
    with pytest_runner({"conftest.py": CONFTEST, "test_plain.py": PLAIN} | files, command) as both:
        assert fill_cache(both[1]) == 1
        assert "test_plain.py" in observe(*both)[1]


@pytest.mark.thorough
@pytest.mark.parametrize("pytest_version", ["", "==8.0.0", "==7.0.1", "==6.2.5"])
def test_plugins_are_cached_in_steps_and_workers_use_them(pytest_version, monkeypatch):
    monkeypatch.setattr(rewrite_cache, "_STEP_SECONDS", 0.05)
    needs = json.dumps([f"pytest{pytest_version}", "pytest-xdist", "setuptools"])
    files = {
        "pyproject.toml": f'[project]\nname = "a"\nversion = "1"\ndependencies = {needs}\n',
        "pytest.ini": "[pytest]\naddopts = -n 1\n",
        "conftest.py": CONFTEST,
        "test_plain.py": PLAIN,
        "test_z.py": "import conftest\n\n\ndef test_it():\n"
        "    import xdist.looponfail\n    assert not conftest.rewritten\n",
    }
    with pytest_runner(files, python="3.11") as (runner, workspace):
        cold, rewritten = observe(runner, workspace)
        assert "dsession.py" in rewritten
        fill_cache(workspace)
        warm, rewritten = observe(runner, workspace)
    assert "dsession.py" not in rewritten
    assert cold[0].pop("test_z.py::test_it")[0] == "failed"
    assert warm[0].pop("test_z.py::test_it")[0] == "passed"
    assert warm == cold


@pytest.mark.thorough
def test_a_full_cache_takes_no_more(monkeypatch):
    monkeypatch.setattr(rewrite_cache, "_STEP_SECONDS", 0)
    monkeypatch.setattr(rewrite_cache, "_MOST_CACHED_BYTES", 1)
    with pytest_runner({"test_a.py": PLAIN, "test_b.py": PLAIN}) as (_, workspace):
        assert (fill_cache(workspace), fill_cache(workspace)) == (1, 0)
        entries = rewrite_cache.rewritten_code(workspace.environment, workspace.tree, RunOptions())
    assert len(entries) == 1
