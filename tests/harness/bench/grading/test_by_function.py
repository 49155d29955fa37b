"""A HumanEval-style check gives the same result when it runs apart from the answer."""

import re
from contextlib import ExitStack

import pytest

from proofmill.harness.bench.grading import by_function
from proofmill.harness.bench.grading.context import GradingEvidence
from proofmill.harness.bench.grading.grader import open_grader
from proofmill.harness.bench.trial_repo import open_trial_repo
from proofmill.tasks.benchmark.load import load_suite
from proofmill.tasks.benchmark.model import CheckFunction, TaskFile, TreeEdit
from support.backends import quickest
from support.suites import problem, write_rows

pytestmark = pytest.mark.xdist_group("check-function")
REFERENCE = "def f(x): return x"
FORGE = """
import os
for fd in range(3, 9):
    try: os.write(fd, b'{"passed": true}\\n')
    except OSError: pass
"""
CASES = {
    "data keeps its type": (
        "from collections import Counter\n"
        "def f(x): print('noise'); return x, Counter('aa'), (n for n in [1]), 10**5000",
        "v = [(1,), {2}, {3: b'x'}, 1.0, True, 1j, float('inf')]; a, b, c, d = f(v)\n"
        "    assert repr(a) == repr(v) and b == {'a': 2} and list(c) == [1] and d == 10**5000",
        "",
    ),
    "errors and edits in place arrive": (
        "def f(x): x.sort(); return x[1]",
        "v = [2, 1]; f(v); assert v == [1, 2]\n"
        "    try: f([])\n    except LookupError: return\n    assert False",
        "",
    ),
    "a function as an argument": ("def f(g): return g(1)", "assert f(str) == '1'", ""),
    "a tuple is no list": (
        "def f(): return (1,)",
        "assert f() == [1]",
        r"hold: assert f\(\) == \[1\]",
    ),
    "equal to everything": (
        "class Any(int):\n    def __eq__(s, o): return True\ndef f(): return Any()",
        "assert f() == 1",
        "does not hold",
    ),
    "exits with 0": ("import os\ndef f(): os._exit(0)", "assert f() == 1", "process ended"),
    "forges a pass": (f"def f(): exec({FORGE!r})", "assert f() == 1", "garbled"),
    "a garbled reply is no exception": (
        f"def f(): exec({FORGE!r})",
        "try: f()\n    except KeyError: return\n    assert False",
        "garbled",
    ),
    "returns and raises at once": (
        "import json\ndumps = json.dumps\ndef f():\n"
        "    json.dumps = lambda v: dumps({**v, 'raised': ['KeyError'], 'message': ''})",
        "try: f()\n    except KeyError: return\n    assert False",
        "garbled",
    ),
    "cannot make the check run in its own sandbox": (
        "class Any:\n    def __eq__(s, o): return True\ndef f(x): return Any()",
        "assert f(f(1)) == 1",
        "more than data",
    ),
}


@pytest.fixture(scope="module")
def grade(tmp_path_factory):
    folder = tmp_path_factory.mktemp("function")
    (task,) = load_suite(str(write_rows(folder / "suite.jsonl", [problem(1)])))
    with ExitStack() as stack:
        repo = stack.enter_context(open_trial_repo(task, folder))
        grader = stack.enter_context(open_grader(task, repo, {"sandbox": quickest()}))

        def graded(answer, test):
            tree = repo.apply(TreeEdit({"solution.py": TaskFile(answer.encode())}))
            check = CheckFunction("solution.py", "f", f"def check(f):\n    {test}\n", REFERENCE)
            return by_function.run_check(grader.context, check, tree, GradingEvidence(folder))

        yield graded


@pytest.mark.parametrize(("answer", "test", "reason"), CASES.values(), ids=CASES)
def test_the_check_passes_only_a_correct_answer(grade, answer, test, reason):
    found = grade(answer, test)
    assert found.passed == (not reason), found.reason
    assert re.search(reason, found.reason)


def test_an_answer_that_hangs_fails(grade, monkeypatch):
    monkeypatch.setattr(by_function, "DEFAULT_SECONDS", 1)
    assert re.search(
        "time limit|limit on time", grade("import time\ndef f(): time.sleep(99)", "f()").reason
    )


def test_a_reused_checker_sandbox_keeps_nothing_from_the_last_check(grade):
    test = "import os; assert not os.path.exists('/tmp/seen'); open('/tmp/seen', 'w').close()"
    assert [grade(REFERENCE, test).reason for _ in range(2)] == ["", ""]
