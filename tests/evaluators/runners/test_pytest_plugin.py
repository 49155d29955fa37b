"""What our plugin adds to a run of pytest is the same for every test, and in every run."""

import uuid

from support.repos import check, make_repo, write

SETTINGS = "[checks]\nmypy.enabled = false\nruff.enabled = false\n"
SOURCE = "def early():\n    return 1\n\n\ndef late():\n    return 2\n"
TRACED = """\
import sys
import pytest
import calc


@pytest.mark.parametrize("number", range(12))
def test_it(number):
    (calc.early, calc.late)[number == 10]()
    assert sys.gettrace() is None
    sys.settrace(None)
"""


def test_every_test_is_measured_and_none_can_tell(tmp_path):
    files = {"proofmill.toml": SETTINGS, "calc.py": SOURCE, "test_calc.py": TRACED}
    repo = make_repo(tmp_path / "repo", files)

    write(repo, {"calc.py": ["return 1", "return 3"]})
    result = check(repo)
    assert (result.checks[0].summary, result.outcome) == ("12 passed", "passed")

    write(repo, {"calc.py": ["return 2", "return 4\n\n\ndef never():\n    return 5"]})
    gaps = [line for line in check(repo).not_checked if "no test ran it" in line]
    assert gaps == ["calc.py:10 changed, and no test ran it"]


def test_no_run_finds_bytecode_from_an_earlier_one(tmp_path):
    first = "import glob\n\nFOUND = glob.glob('tests/__pycache__/test_other*')\n\n\n"
    first += "def test_first():\n    assert not FOUND\n"
    files = {
        "proofmill.toml": SETTINGS,
        "calc.py": f"# {uuid.uuid4()}\n",  # No earlier run has seen this base.
        "tests/test_first.py": first,
        "tests/test_other.py": "def test_other():\n    assert 1 == 1\n",
    }
    repo = make_repo(tmp_path / "repo", files)
    write(repo, {"calc.py": "A = 1\n"})

    assert [check(repo).checks[0].summary for _ in range(2)] == ["2 passed", "2 passed"]


def test_a_warning_at_compile_time_is_met_in_every_run(tmp_path):
    files = {
        "proofmill.toml": SETTINGS,
        "calc.py": f"# {uuid.uuid4()}\n",
        "tests/test_a.py": "import calc\n\n\ndef test_a():\n    assert calc\n",
        "tests/test_b.py": "def test_b():\n    assert len('\\d') == 2\n",
        "conftest.py": "",
    }
    repo = make_repo(tmp_path / "repo", files)
    write(repo, {"calc.py": "A = 1\n"})
    assert check(repo).outcome == "passed"

    strict = "config.addinivalue_line('filterwarnings', 'error')"
    write(repo, {"conftest.py": f"def pytest_configure(config):\n    {strict}\n"})

    assert check(repo).outcome == "failed"


def test_the_projects_own_timer_does_not_replace_ours(tmp_path):
    files = {
        "proofmill.toml": SETTINGS,
        "pytest.ini": "[pytest]\nfaulthandler_timeout = 0.2\nfaulthandler_exit_on_timeout = true\n",
        "test_it.py": "import time\n\ndef test_quick(): pass\ndef test_slow(): time.sleep(0.6)\n",
    }

    assert check(make_repo(tmp_path / "repo", files)).checks[0].summary == "2 passed"
