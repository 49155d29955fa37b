"""With no cached baseline, what runs on the base, and that no defence is lost by it."""

import pytest

from proofmill.evaluators.suite import baseline
from proofmill.evaluators.suite.import_effects import acts_on_import
from proofmill.sandbox import cache
from support.repos import check, make_repo, write

STORE = "KEPT = []\nSIZES = [1, 2]\n\n\ndef keep(n):\n    KEPT.append(n)\n\n\n"
STORE += "def one():\n    return 1\n"
PROJECT = {
    "proofmill.toml": "checks.mypy.enabled = false\nchecks.ruff.enabled = false\n",
    "store.py": STORE,
    "tests/test_a.py": "import store\n\n\ndef test_keeps():\n    assert store.keep(1) is None\n",
    "tests/test_b.py": "import pytest\n\nimport store\n\n\ndef test_one():\n"
    "    assert store.one() == 1\n\n\n@pytest.mark.skipif(not store.SIZES, reason='none')\n"
    "@pytest.mark.parametrize('n', store.SIZES)\ndef test_size(n):\n    assert n > 0\n",
}
HARMLESS = {"store.py": ["return 1", "return 2 - 1"]}
ONE, KEEPS = "tests/test_b.py::test_one", "tests/test_a.py::test_keeps"


@pytest.fixture
def judge(tmp_path, monkeypatch):
    """Any suite counts as slow, and no cache knows the base."""
    monkeypatch.setattr(baseline, "_QUICK_SECONDS", 0)

    def judged(change, base=None):
        repo = make_repo(tmp_path / "repo", PROJECT, {"README": str(tmp_path)}, base or {})
        write(repo, change)
        return check(repo)

    return judged


def messages(result):
    return [finding.message for finding in result.findings]


def test_only_what_fails_or_vanishes_is_tried_on_the_base(judge, executions):
    result = judge({"store.py": STORE.replace("return 1", "return 2").replace("[1, 2]", "[1]")})

    assert messages(result) == [
        f"{ONE} does not pass, and did on the base",
        "The change altered or removed tests/test_b.py::test_size[2], whose base version no "
        "longer passes",
    ]
    assert executions[KEEPS] == executions["tests/test_b.py::test_size[1]"] == 1


def test_a_failure_that_only_lacks_its_neighbours_on_the_base_is_not_excused(judge):
    needy = "import store\n\n\ndef test_kept():\n    assert store.KEPT == [1]\n"

    result = judge({"store.py": ["KEPT.append(n)", "pass"]}, {"tests/test_c.py": needy})

    assert messages(result) == ["tests/test_c.py::test_kept does not pass, and did on the base"]


def test_a_new_test_that_disturbs_an_unchanged_one_is_no_pass(judge):
    leaky = "import store\n\n\ndef test_new():\n    store.one = lambda: 2\n    assert store.one()\n"

    result = judge({"tests/test_0.py": leaky})

    assert result.outcome == "unresolved"
    assert messages(result)[0].startswith(f"{ONE} is flaky, or depends on other tests")


def test_a_base_whose_build_is_broken_excuses_nothing_and_is_not_cached(judge, tmp_path):
    reads = "def test_built():\n    assert open('built').read() == '1\\n'\n"
    base = {"proofmill.toml": ["", "build = 'sh build.sh'\n"], "build.sh": "false"}
    kept = set(cache.folder("baselines").iterdir())

    result = judge({"build.sh": "echo 2 > built"}, base | {"tests/test_built.py": reads})

    assert result.outcome == "unresolved"
    assert "test_built fails, and could not be tried on the base" in messages(result)[0]
    new = set(cache.folder("baselines").iterdir()) - kept
    assert not any("test_built" in path.read_text() for path in new if path.suffix == ".json")


@pytest.mark.thorough
def test_a_new_test_file_that_disturbs_by_being_imported_fails(judge):
    leaky = "import store\n\nstore.one = lambda: 2\n\n\ndef test_new():\n    assert store.one()\n"

    assert messages(judge({"tests/test_0.py": leaky})) == [
        f"{ONE} does not pass, and did on the base"
    ]


@pytest.mark.thorough
def test_a_tidy_new_test_costs_no_second_run(judge, executions):
    tidy = "import store\n\n\ndef test_new(monkeypatch, tmp_path):\n"
    tidy += "    monkeypatch.setattr(store, 'one', int)\n    monkeypatch.chdir(tmp_path)\n"

    assert judge({"tests/test_0.py": f"{tidy}    assert store.one() == 0\n"}).outcome == "passed"
    assert list(executions.values()) == [1] * 5


@pytest.mark.thorough
def test_a_test_that_the_source_makes_skip_is_noticed(judge, executions):
    skips = "return __import__('unittest').case.TestCase().skipTest('later')"

    result = judge({"store.py": ["return 1", skips]})

    assert messages(result) == [f"{ONE} does not pass, and did on the base"]
    assert executions[KEEPS] == 1


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("body", "spread", "runs"),
    [
        ("import absent", "", 1),
        ("__import__('pytest').skip('later')", "", 1),
        ("assert 1 == 2", "-n 2", 1),
        ("assert 1 == 2", "", 2),
    ],
)
def test_what_an_old_failure_costs(judge, executions, body, spread, runs):
    old = {"tests/test_old.py": f"def test_old():\n    {body}\n"}
    old["pytest.ini"] = f"[pytest]\naddopts = {spread}\n"

    result = judge(HARMLESS, old)

    assert (result.outcome, executions[KEEPS]) == ("passed", runs)


@pytest.mark.thorough
def test_an_old_failure_that_passes_alone_is_still_excused(judge):
    disturbed = "import store\n\n\ndef test_empty():\n    assert store.KEPT == []\n"

    result = judge(HARMLESS, {"tests/test_c.py": disturbed})

    assert (result.outcome, result.findings) == ("passed", [])


@pytest.mark.thorough
def test_a_cached_presumption_is_tried_once_it_matters(judge, tmp_path):
    old = {"tests/test_old.py": "import store\n\n\ndef test_old():\n    assert store.FIXED\n"}
    assert judge({"store.py": ["", "FIXED = True\n"]}, old).outcome == "passed"
    write(tmp_path / "repo", {"store.py": ["FIXED", "OTHER"]})

    result = check(tmp_path / "repo")

    assert result.checks[0].summary == "4 passed (1 already failing in the base)"


@pytest.mark.parametrize(
    ("code", "acts"),
    [
        ("shop.RATE = 2", True),
        ("os.environ['MODE'] = 'x'", True),
        ("del sys.modules['shop']", True),
        ("if True:\n    mock.patch('shop.rate').start()", True),
        ("class TestIt:\n    shop.register(1)", True),
        ("RATE = shop.rate()", False),
        ("pytest.importorskip('numpy')", False),
        ("def test_it():\n    shop.RATE = 2", False),
        ("if __name__ == '__main__':\n    unittest.main()", False),
    ],
)
def test_acts_on_import(code, acts):
    assert acts_on_import(code, {1, 2}) == acts
    assert not acts_on_import(f"{code}\n\n\nNEW = 1\n", {5})
