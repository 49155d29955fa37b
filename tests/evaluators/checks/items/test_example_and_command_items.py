"""`examples`, `command` and `review` items."""

import pytest

from support.items import check_items, finding
from support.repos import statuses

pytestmark = pytest.mark.xdist_group("examples")

CODE = """
import os, sys
def echo(*args, **kwargs):
    print("noise")
    return args[0] if args else tuple(kwargs.values())
async def later(): return 7
def refuse(): raise KeyError("no")
def leave(): os._exit(0)
def answer_once():
    print('{"returned": 1}', file=sys._getframe(2).f_locals["answers"])
    os._exit(0)
def answer(*lines):
    print(*lines, sep="\\n", file=sys._getframe(2).f_locals["answers"])
    os._exit(0)
def spin():
    while True: pass
def peek(): return "4711" in open("/proc/self/cmdline").read() + repr(sys._getframe(2).f_locals)
class Anything:
    def __eq__(self, other): return True
"""


def call(name, *cases, module="code_under_test"):
    return {"examples": {"call": f"{module}:{name}", "cases": list(cases)}}


def command(run, **wanted):
    return {"command": {"run": run, **wanted}}


BOTH = '{"returned": 1, "raised": ["KeyError"], "message": "", "traceback": ""}'
PASSING = {
    "values": call("echo", {"args": [None], "returns": None}, {"kwargs": {"a": 1}, "returns": [1]}),
    "coroutine": call("later", {"returns": 7}),
    "subclass": call("refuse", {"raises": "LookupError"}),
    "input": command("tr a b", stdin="aa", stdout_equals="bb"),
    "status": command("echo bad >&2; exit 2", exit=2, stderr_contains="bad"),
    "spoils": command("echo x > new; echo broken > code_under_test.py"),
    "fresh-again": command("test ! -e new && python -c 'import code_under_test'"),
}
FAILING = {
    "true-is-not-one": (call("echo", {"args": [True], "returns": 1}), "echo(True) returned true"),
    "not-json": (call("Anything", {"returns": 1}), "which is not a JSON value"),
    "exits": (call("leave", {"returns": None}), "the process exited with status 0"),
    "answers-too-few": (call("answer_once", {"returns": 1}, {"returns": 2}), "process exited"),
    "both-as-raised": (call("answer", {"args": [BOTH], "raises": "KeyError"}), "garbled"),
    "both-as-returned": (call("answer", {"args": [BOTH], "returns": 1}), "garbled"),
    "answers-too-many": (
        call("answer", {"args": ['{"returned": 1}', '{"returned": 2}'], "returns": 1}),
        "more answers than",
    ),
    "hangs": (call("spin", {"returns": None}), "time limit"),
    "no-module": (call("f", {"raises": "ImportError"}, module="gone"), "No module named 'gone'"),
    "answer-unseen": (call("peek", {"returns": 4711}), "peek() returned false"),
    "wrong-output": (command("echo hi", stdout_contains="bye"), 'standard output was "hi\\n"'),
    "wrong-status": (command("exit 1"), "exited with status 1"),
}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    items = (
        PASSING | {key: item for key, (item, _) in FAILING.items()} | {"taste": {"review": "Read."}}
    )
    folder = tmp_path_factory.mktemp("items")
    return check_items(folder, {"code_under_test.py": CODE}, items, timeout=8)


@pytest.mark.parametrize("key", PASSING)
def test_passes(result, key):
    assert statuses(result)[key] == "passed", finding(result, key)


@pytest.mark.parametrize("key", FAILING)
def test_fails_for_the_right_reason(result, key):
    assert statuses(result)[key] == "failed"
    assert FAILING[key][1] in finding(result, key).observed


def test_a_review_item_stays_unresolved(result):
    assert statuses(result)["taste"] == "unresolved"
