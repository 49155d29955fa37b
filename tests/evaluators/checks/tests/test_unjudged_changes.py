"""Which changes the tests that cannot run would have judged. No sandbox is involved."""

import pytest

from proofmill.evaluators.checks.tests.unjudged_changes import (
    find_unjudged,
    find_unrunnable,
    trace_by_file_name,
)
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.python.find_affected_tests import trace_changes
from proofmill.evaluators.runners.results import FailureCause, LineCoverage, TestResult, TestRun
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.settings.model import Settings
from support.repos import make_repo, write

PASS = TestResult(outcome="passed")
NO_MODULE = TestResult(outcome="failed", cause=FailureCause.ENVIRONMENT)
SKIPPED = TestResult(outcome="skipped", message="could not import 'frames'")
REFUSED = TestResult(outcome="failed", message="DatabaseError: no such table")
CORE = """\
LIMIT = 5


class Shelf:
    def __init__(self):
        self.size = 1

    def label(self):
        return "shelf"

    def on_save(self):
        return "saved"


def export(kind):
    if kind == "table":
        return _cells()
    return "text"


def _cells():
    return [LIMIT]


def unused():
    return "idle"
"""
FILES = {
    "depot/__init__.py": "from depot.core import Shelf, export\n",
    "depot/core.py": CORE,
    "depot/frames.py": "def as_frame():\n    return open('depot/frame.html')\n",
    "depot/frame.html": "<p>",
    "depot/views.py": "def home():\n    return 'home'\n",
    "README.md": "# Depot\n",
    "tests/test_core.py": """\
import depot


class TestShelf:
    def setup_method(self):
        self.shelf = depot.Shelf()

    def test_label(self):
        assert self.shelf.label()

    def test_size(self):
        assert self.shelf.size


def test_text():
    assert depot.export("text")
""",
    "tests/test_optional.py": """\
import depot
from depot import frames


def test_frame():
    assert frames.as_frame() and depot.export("table") and depot.Shelf() and open("README.md")
""",
}
CORE_TESTS = [f"tests/test_core.py::{name}" for name in ("TestShelf::test_label", "test_text")]
CORE_TESTS.append("tests/test_core.py::TestShelf::test_size")
OPTIONAL = "tests/test_optional.py"


def unjudged(tmp_path, change, run, trace=trace_changes, missed=(), base=FILES):
    """Return the names of what is unjudged. Every changed line ran, but in the `missed` files."""
    repo = make_repo(tmp_path, base)
    write(repo, change)
    with open_repository(repo) as repository:
        changed = Change(repository, repository.merge_base(None), repository.snapshot())
        inputs = EvaluationInput(changed, Settings())
        for path, lines in inputs.changed_source.items():
            not_run = set(lines) if path in missed else set()
            run.coverage[path] = LineCoverage(statements=set(lines), missed=not_run)
        failed = {test: each for test, each in run.results.items() if each.outcome == "failed"}
        unrunnable = find_unrunnable(run, failed, ())
        changes = trace(inputs, inputs.tree)
        found = find_unjudged(changes, run, unrunnable, failed, inputs.test_files.changed)
        return [each.code.name or each.code.file for each in found]


def healthy_run():
    return TestRun(tests=dict.fromkeys(CORE_TESTS, PASS), files={OPTIONAL: SKIPPED})


@pytest.mark.parametrize(
    ("path", "edit", "ran", "expected"),
    [
        ("depot/core.py", ['"shelf"', '"rack"'], True, []),
        ("depot/core.py", ['"text"', '"plain"'], True, []),
        ("depot/core.py", ["size = 1", "size = 2"], True, []),
        ("depot/core.py", ['"idle"', '"busy"'], False, []),
        ("depot/core.py", ["", "\n\ndef new():\n    return 1\n"], False, []),
        ("depot/views.py", ["'home'", "'away'"], False, []),
        ("depot/frames.py", ["    return", '    """Make one."""\n    return'], False, []),
        ("README.md", ["Depot", "Store"], False, []),
        (OPTIONAL, ["import depot\n", "import depot  # Ours.\n"], False, []),
        ("depot/core.py", ["[LIMIT]", "[0]"], False, ["_cells"]),
        ("depot/core.py", ["return _cells()", "return []"], False, ["export"]),
        ("depot/frames.py", ["open(", "list("], False, ["as_frame"]),
        ("depot/frames.py", None, False, ["as_frame"]),
        (
            "depot/frames.py",
            ["def as_frame():", "def as_frame[T]() -> ?:"],
            False,
            ["depot/frames.py", "as_frame"],
        ),
        ("depot/frame.html", ["<p>", "<b>"], False, ["depot/frame.html"]),
        (OPTIONAL, ["", "\n\ndef test_more():\n    assert 0\n"], False, ["test_more"]),
    ],
)
def test_one_optional_file_blocks_only_what_it_would_judge(tmp_path, path, edit, ran, expected):
    missed = [] if ran else [path]

    assert unjudged(tmp_path, {path: edit}, healthy_run(), missed=missed) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"depot/core.py": ['"shelf"', '"rack"']}, ["Shelf::label"]),
        ({"depot/core.py": ['"saved"', '"lost"']}, ["Shelf::on_save"]),
        ({"depot/views.py": ["'home'", "'away'"]}, ["home"]),
        ({"depot/fast.c": "int x;\n"}, ["depot/fast.c"]),
        ({"requirements.txt": "attrs==1\n"}, ["requirements.txt"]),
        ({"depot/frames.py": ["open(", "list("]}, []),
        ({"README.md": ["Depot", "Store"]}, []),
    ],
)
def test_a_suite_that_mostly_cannot_run_judges_only_what_the_rest_names(tmp_path, change, expected):
    run = TestRun(tests={f"{OPTIONAL}::test_frame": PASS}, files={"tests/test_core.py": NO_MODULE})

    assert unjudged(tmp_path, change, run) == expected


def test_a_file_that_fails_to_load_judges_what_it_names_though_other_tests_do_too(tmp_path):
    run = TestRun(tests=dict.fromkeys(CORE_TESTS, PASS), files={OPTIONAL: NO_MODULE})
    change = {"depot/core.py": CORE.replace('"text"', '"plain"').replace('"shelf"', '"rack"')}

    assert unjudged(tmp_path, change, run) == ["export"]


@pytest.mark.parametrize(
    ("path", "edit", "name"),
    [
        ("depot/core.py", ['"shelf"', '"rack"'], "Shelf::label"),
        ("depot/views.py", ["'home'", "'away'"], "home"),
    ],
)
@pytest.mark.parametrize("ran", [True, False])
def test_any_old_failure_is_blind_to_the_lines_that_it_stops_short_of(
    tmp_path, path, edit, name, ran
):
    failing = {test: TestResult(outcome="failed", message=test[-4:]) for test in CORE_TESTS}
    run = TestRun(tests=failing | {f"{OPTIONAL}::test_frame": PASS})

    found = unjudged(tmp_path, {path: edit}, run, missed=[] if ran else [path])

    assert found == ([] if ran else [name])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"depot/page.html": "<p>"}, ["depot/page.html"]),
        ({"depot/core.py": ['"shelf"', '"rack"']}, ["Shelf::label"]),
        ({"depot/frames.py": ["open(", "list("]}, []),
    ],
)
def test_tests_that_share_one_failure_cannot_run_whatever_it_says(tmp_path, change, expected):
    run = TestRun(tests=dict.fromkeys(CORE_TESTS, REFUSED) | {f"{OPTIONAL}::test_frame": PASS})

    assert unjudged(tmp_path, change, run) == expected


def test_an_ordinary_failure_does_not_judge_the_rest_of_its_module(tmp_path):
    run = TestRun(tests=dict.fromkeys(CORE_TESTS, PASS) | {f"{OPTIONAL}::test_frame": REFUSED})
    base = FILES | {"depot/frames.py": FILES["depot/frames.py"] + "def idle():\n    return 1\n"}
    change = {"depot/frames.py": ["return 1", "return 2"]}

    assert unjudged(tmp_path, change, run, missed=["depot/frames.py"], base=base) == []


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"depot/frames.py": ["open(", "list("]}, "as_frame"),
        ({OPTIONAL: ["", "\n\nclass TestMore(Shared):\n    pass\n"]}, "TestMore"),
    ],
)
def test_tests_count_whatever_they_are_called(tmp_path, change, name):
    base = FILES | {OPTIONAL: FILES[OPTIONAL].replace("test_frame", "check_frame")}

    assert unjudged(tmp_path, change, healthy_run(), base=base) == [name]


def test_a_function_changes_with_the_import_that_it_uses(tmp_path):
    base = FILES | {"depot/frames.py": "from io import open\n" + FILES["depot/frames.py"]}
    change = {"depot/frames.py": ["from io", "from gzip"]}

    assert unjudged(tmp_path, change, healthy_run(), base=base) == ["as_frame"]


def test_a_file_named_after_a_module_is_closest_to_what_no_test_names(tmp_path):
    base = FILES | {"tests/test_views.py": "def test_home(client):\n    client.get('/')\n"}
    run = healthy_run()
    run.files["tests/test_views.py"] = NO_MODULE

    assert unjudged(tmp_path, {"depot/views.py": ["'home'", "'away'"]}, run, base=base) == ["home"]


def test_one_file_of_many_is_not_closest_to_code_deep_below_them_all(tmp_path):
    files = [f"tests/test_{number}.py" for number in range(7)]
    base = dict.fromkeys(files, "import app\n\n\ndef test_it():\n    app.serve()\n")
    base["app.py"] = (
        "def serve():\n    route()\ndef route():\n    log()\ndef log():\n    print(1)\n"
    )
    run = TestRun(tests={f"{file}::test_it": PASS for file in files[1:]})
    run.files[files[0]] = NO_MODULE

    assert unjudged(tmp_path, {"app.py": ["1", "2"]}, run, missed=["app.py"], base=base) == []


def test_tests_that_miss_the_network_block_only_what_they_name(tmp_path):
    def offline():
        tests = dict.fromkeys(CORE_TESTS, NO_MODULE) | {f"{OPTIONAL}::test_frame": PASS}
        return TestRun(tests=tests)

    assert unjudged(tmp_path / "a", {"depot/views.py": ["'home'", "'away'"]}, offline()) == []
    named = {"depot/core.py": ['"shelf"', '"rack"']}
    assert unjudged(tmp_path / "b", named, offline()) == ["Shelf::label"]


def test_without_a_reader_for_the_language_file_names_decide(tmp_path):
    change = dict.fromkeys(["web/frames.ts", "web/views.ts", "other/frames.py"], "x = 1")
    run = healthy_run()

    found = unjudged(tmp_path, change, run, lambda *given: trace_by_file_name(*given, run))

    assert found == ["web/frames.ts"]


@pytest.mark.parametrize(
    ("reason", "others_ran", "expected"),
    [
        ("could not import 'numpy': No module named 'numpy'", True, True),
        ("needs Redis", False, True),
        ("needs Redis", True, False),
        ("requires Windows", False, False),
        ("requires Python 3.13", False, False),
        ("not decided yet", False, False),
    ],
)
def test_a_skip_counts_only_if_something_is_missing(reason, others_ran, expected):
    tests = {"a.spec::x": TestResult(outcome="skipped", message=reason)}
    if others_ran:
        tests["a.spec::y"] = PASS

    assert bool(find_unrunnable(TestRun(tests=tests), [], ())) == expected
