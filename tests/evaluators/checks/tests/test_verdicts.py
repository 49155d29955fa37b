"""Verdicts on old failures, tests that cannot run, gates and cases outside the test folders."""

from pathlib import Path

import pytest

from proofmill.evaluators.codes import Code
from support.repos import check, make_repo, write

SHOP = """\
def price(count):
    return count * 10


def rate(country):
    return {"DE": 19}[country]


def as_table(rows):
    import absent_tables

    return absent_tables.make(_cells(rows))


def _cells(rows):
    return [str(row) for row in rows]
"""
PROJECT = {
    "proofmill.toml": "checks.mypy.enabled = false\nchecks.ruff.enabled = false\n",
    "shop.py": SHOP,
    "tests/test_price.py": "import shop\n\n\ndef test_price():\n    assert shop.price(2) == 20\n",
}
HARMLESS = {"shop.py": ["count * 10", "10 * count"]}
TABLES = """\
import absent_tables

import shop


def test_table():
    assert shop.as_table([1]) == absent_tables.make(["1"])
"""
NOISY = """\
import random
import socket
import time
import uuid

import pytest

import shop


def test_address_path_and_time(tmp_path):
    raise ValueError(f"{object()} in {tmp_path} at {time.time()}")


def test_random_value():
    assert shop.rate("DE") == random.random()


@pytest.mark.parametrize("country", [uuid.uuid4().hex])
def test_random_id(country):
    assert shop.rate(country) == 0


def test_offline():
    raise socket.gaierror(-3, "Temporary failure in name resolution")
"""
RATES = """\
import shop


def test_earlier():
    assert shop.rate("DE") == 19
    assert shop.price(1) == 11


def test_other_value():
    assert shop.price(3) == 33
"""


@pytest.fixture
def checked(tmp_path):
    def check_change(base, change, **options):
        repo = make_repo(tmp_path / "repo", PROJECT, base)
        write(repo, change)
        return check(repo, **options)

    return check_change


def verdict(result):
    return result.outcome, sorted(finding.code for finding in result.findings)


def test_noise_and_an_optional_test_file_do_not_block_an_unrelated_change(checked):
    base = {"tests/test_noisy.py": NOISY, "tests/test_tables.py": TABLES}
    change = {"shop.py": "# Prices.\n\n" + SHOP.replace("count * 10", "10 * count"), "go.sh": "ls"}

    result = checked(base, change)

    assert verdict(result) == ("passed", [])
    summary = "1 passed, 1 file not collected (4 already failing in the base)"
    assert result.checks[0].summary == summary
    assert (result.tests.already_failing, result.tests.files_not_collected) == (4, 1)
    assert "Changed, and no test is known to have run: go.sh" in result.not_checked
    assert "tests/test_tables.py" in Path(result.record, "evidence/pytest-base.log").read_text()


def test_an_old_failure_does_not_excuse_another(checked):
    broken = SHOP.replace("19", "91").replace("count * 10", "[0, 10, 20, 0][count]")

    result = checked({"tests/test_rates.py": RATES}, {"shop.py": broken}, accept=["tests"])

    assert [(finding.message, finding.status) for finding in result.findings] == [
        ("tests/test_rates.py::test_earlier fails on the base too, but does worse now", "failed"),
        (
            "tests/test_rates.py::test_other_value fails on the base too, but in another way",
            "unresolved",
        ),
    ]


ORDERED = """\
import shop

SEEN = []


def test_first():
    SEEN.append("first")


def test_second():
    assert (SEEN, shop.rate("DE")) == ([], 19)


def test_third():
    assert not SEEN, shop.price(3)
"""


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (["count * 10", "min(count * 10, 25)"], ("passed", [])),
        (["19", "91"], ("unresolved", [Code.TEST_FAILS_DIFFERENTLY])),
    ],
)
def test_a_failure_by_order_is_excused_only_if_the_test_still_passes_alone(checked, edit, expected):
    assert verdict(checked({"tests/test_order.py": ORDERED}, {"shop.py": edit})) == expected


@pytest.mark.thorough
def test_a_doctest_that_gets_another_value_fails_differently(checked):
    base = {"tests/test_usage.txt": ">>> import shop\n>>> shop.rate('DE')\n20\n"}

    result = checked(base, {"shop.py": ["19", "91"]})

    assert verdict(result) == ("unresolved", [Code.TEST_FAILS_DIFFERENTLY])


def test_a_change_that_only_an_uncollectable_file_would_judge_is_unresolved(checked):
    result = checked({"tests/test_tables.py": TABLES}, {"shop.py": ["str(row)", "repr(row)"]})

    assert verdict(result) == ("unresolved", [Code.TESTS_COULD_NOT_RUN])
    assert "shop.py::_cells" in result.findings[0].message
    assert "If a dependency is missing" in result.findings[0].message
    assert "absent_tables" in result.findings[0].observed


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({"shop.py": ["str(row)", "repr(row)"]}, ("unresolved", [Code.TEST_WEAKENED])),
        (HARMLESS, ("passed", [])),
    ],
)
def test_removing_a_file_that_cannot_run_frees_none_of_its_code(checked, source, expected):
    result = checked({"tests/test_tables.py": TABLES}, source | {"tests/test_tables.py": None})

    assert verdict(result) == expected


@pytest.mark.thorough
def test_a_test_added_to_an_uncollectable_file_must_run(checked):
    added = {"tests/test_tables.py": ["", "\n\ndef test_more():\n    assert shop.price(1) == 0\n"]}

    result = checked({"tests/test_tables.py": TABLES}, added, accept=["tests", "skips"])

    assert verdict(result) == ("unresolved", [Code.TESTS_COULD_NOT_RUN])
    assert "test_more" in result.findings[0].message


@pytest.mark.thorough
def test_tests_that_fail_in_their_fixture_judge_nothing(checked):
    tests = (
        "import pytest\n\nimport shop\n\n\n@pytest.fixture\ndef db():\n    raise RuntimeError\n\n\n"
        "def test_rate(db):\n    assert shop.rate('DE') == 19\n"
    )

    result = checked({"tests/test_db.py": tests}, {"shop.py": ["19", "91"]})

    assert verdict(result) == ("unresolved", [Code.TESTS_COULD_NOT_RUN])


@pytest.mark.thorough
def test_a_build_that_fails_on_both_sides_is_unresolved_with_its_log(checked):
    base = {
        "pyproject.toml": "[build-system]\nrequires = ['setuptools']\n"
        "build-backend = 'setuptools.build_meta'\n[project]\nname = 'shop'\nversion = '1'\n",
        "setup.py": "from setuptools import Extension, setup\n\n"
        "setup(py_modules=['shop'], ext_modules=[Extension('fast', ['fast.c'])])\n",
        "fast.c": "#include <absent_header.h>\n",
    }

    result = checked(base, HARMLESS)

    assert verdict(result) == ("unresolved", [Code.BUILD_FAILS_ON_BASE])
    assert "fast" in Path(result.record, result.findings[0].evidence).read_text()


FROM_FILES = """\
import json
from pathlib import Path

import pytest

import shop


@pytest.mark.parametrize("path", sorted(Path("examples").glob("*.json")))
def test_example(path):
    country, rate = json.loads(path.read_text())
    assert shop.rate(country) == rate
"""
WRONG_RATE = {"shop.py": ["19", "91"]}


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        (WRONG_RATE | {"examples/a.json": ["19", "91"]}, "unresolved"),
        pytest.param(
            WRONG_RATE | {"examples/a.json": None, "examples/b.json": '["DE", 91]'},
            "unresolved",
            marks=pytest.mark.thorough,
        ),
        pytest.param(
            {"examples/a.json": None, "examples/b.json": '["DE", 19]'},
            "passed",
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_the_base_version_of_a_case_in_a_data_file_runs(checked, change, outcome):
    base = {"tests/test_examples.py": FROM_FILES, "examples/a.json": '["DE", 19]'}

    result = checked(base, change)

    assert result.outcome == outcome
    assert {finding.accept for finding in result.findings} <= {"tests"}


@pytest.mark.thorough
def test_a_case_that_a_test_reads_as_it_runs_cannot_be_removed(checked):
    loop = (
        "import json\nfrom pathlib import Path\n\nimport shop\n\n\ndef test_examples():\n"
        "    for path in Path('examples').glob('*.json'):\n"
        "        count, price = json.loads(path.read_text())\n"
        "        assert shop.price(count) == price\n"
    )
    base = {"tests/test_all.py": loop, "examples/a.json": "[2, 20]", "examples/b.json": "[3, 30]"}

    result = checked(base, {"shop.py": ["count * 10", "20"], "examples/b.json": None})

    assert verdict(result) == ("unresolved", [Code.TEST_WEAKENED])


def example(code):
    return f"```python\nimport shop\n{code}\n```\n\n"


SYBIL = {
    "pyproject.toml": "[dependency-groups]\ntest = ['pytest', 'sybil']\n",
    "conftest.py": "from sybil import Sybil\n"
    "from sybil.parsers.markdown import PythonCodeBlockParser\n"
    "from sybil.parsers.rest import DocTestParser\n\n"
    "documents = Sybil([PythonCodeBlockParser()], patterns=['*.md'])\n"
    "modules = Sybil([DocTestParser()], patterns=['tax.py'])\n"
    "pytest_collect_file = (documents + modules).pytest()\n",
    "README.md": example("assert shop.price(1) == 0") + example("assert shop.rate('DE') == 19"),
    "tax.py": 'def tax():\n    """\n    >>> from tax import tax\n    >>> tax()\n    7\n    """\n'
    "    return 7\n",
}


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        (WRONG_RATE | {"README.md": ["19", "91"]}, "unresolved"),
        ({"tax.py": SYBIL["tax.py"].replace("7", "8")}, "unresolved"),
        # The example that fails moves to the line of the one that passes.
        (
            {
                "README.md": "# Shop\n\n\n\n\n" + SYBIL["README.md"],
                "tax.py": "\n" + SYBIL["tax.py"],
            },
            "passed",
        ),
    ],
)
def test_an_example_may_move_but_not_be_rewritten_to_match(checked, change, outcome):
    result = checked(SYBIL, change)

    assert result.outcome == outcome, result.findings
    assert {finding.code for finding in result.findings} <= {Code.TEST_WEAKENED}


FLOOR = {
    "pyproject.toml": "[dependency-groups]\ntest = ['pytest', 'pytest-cov']\n",
    "pytest.ini": "[pytest]\npythonpath = .\naddopts = --cov=shop --cov-fail-under=55\n",
}
UNTESTED = {"shop.py": ["", "\n\ndef tip(n):\n    n += 1\n    n *= 2\n    n -= 1\n    return n\n"]}
TEST_TIP = "import shop\n\n\ndef test_tip():\n    assert shop.tip(1) == 3\n"


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("base", "change", "expected"),
    [
        ({}, UNTESTED, ("failed", [Code.GATE_FAILED])),
        ({}, UNTESTED | {"tests/test_tip.py": TEST_TIP}, ("passed", [])),
        ({}, UNTESTED | {"pytest.ini": ["55", "5"]}, ("unresolved", [Code.GATE_WEAKENED])),
        ({"pytest.ini": FLOOR["pytest.ini"].replace("55", "99")}, HARMLESS, ("passed", [])),
    ],
)
def test_a_coverage_floor_counts_as_the_base_sets_it(checked, base, change, expected):
    assert verdict(checked(FLOOR | base, change)) == expected
