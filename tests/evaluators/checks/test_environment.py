"""`setup`, `build` and services, with tiny commands in place of real ones."""

import json

import pytest

from proofmill.evaluators.codes import Code
from support.repos import check, make_repo, statuses, write
from support.runs import ITEMS_ONLY, holds, plan_of, task
from support.statements import one_step

ONE_ITEM = plan_of(task("work", holds("works", "true", guard=True)))
STEPS = {
    "setup": 'setup = ["sh step.sh"]\n',
    "build": 'build = "sh step.sh"\n',
    "service": 'services.db = {start = "sh step.sh; sleep 99", ready = "ls up", timeout = 3}\n',
}
WORKING = {"step.sh": "touch up\n"}
BROKEN = {"step.sh": "echo the disk is on fire; echo '  at f (node_modules/a.js:1)'; exit 3\n"}
MESSAGES = {
    "setup": "setup exited with status 3",
    "build": "The build exited with status 3",
    "service": "The service db did not get ready within 3 s",
}


def check_change(folder, settings, base, change, plan=ONE_ITEM, **options):
    toml = {"proofmill.toml": ITEMS_ONLY["proofmill.toml"] + settings}
    repo = make_repo(folder / "repo", toml, base)
    write(repo, {"notes.txt": "A change.", **change})
    return check(repo, plan, **options)


@pytest.mark.parametrize("step", STEPS)
def test_a_step_that_the_change_broke_fails_with_its_log(tmp_path, step):
    result = check_change(tmp_path, STEPS[step], WORKING, BROKEN)
    (finding,) = result.findings
    assert (result.outcome, finding.message) == ("failed", MESSAGES[step])
    assert "the disk is on fire" in finding.observed
    assert "node_modules" not in finding.observed
    assert statuses(result)["works"] == "not_run"


@pytest.mark.parametrize("step", STEPS)
def test_a_step_that_fails_on_the_base_too_is_not_blamed_on_the_change(tmp_path, step):
    result = check_change(tmp_path, STEPS[step], BROKEN, {})
    (finding,) = result.findings
    assert result.outcome == "unresolved"
    assert finding.message == f"{MESSAGES[step]}, and fails on the base as well"
    assert "the disk is on fire" in finding.observed


@pytest.mark.parametrize("step", ["setup", "build"])
def test_a_step_that_hangs_ends_at_the_time_limit(tmp_path, step):
    hanging = {"step.sh": "echo waiting for Godot; sleep 999\n"}
    (finding,) = check_change(tmp_path, STEPS[step], WORKING, hanging, timeout=2).findings
    assert "was stopped at the time limit" in finding.message
    assert (finding.status, finding.observed) == ("failed", "waiting for Godot")


@pytest.mark.parametrize("step", ["setup", "build"])
def test_a_base_that_only_lacks_the_files_excuses_nothing(tmp_path, step):
    assert check_change(tmp_path, STEPS[step], {}, BROKEN).outcome == "failed"


def test_a_change_that_fixes_the_build_passes(tmp_path):
    assert check_change(tmp_path, STEPS["build"], BROKEN, WORKING).outcome == "passed"


def test_a_base_that_built_in_an_earlier_check_is_built_again(tmp_path):
    """Unconfined, so that a file outside the repository can break both builds."""
    outage = tmp_path / "outage"
    base = {"step.sh": f"test ! -e {outage}\n"}
    assert check_change(tmp_path, STEPS["build"], base, {}, sandbox="none").outcome == "passed"
    outage.touch()

    result = check(tmp_path / "repo", ONE_ITEM, sandbox="none")

    assert [finding.code for finding in result.findings] == [Code.SETUP_FAILS_ON_BASE]


def test_a_registry_out_of_reach_is_an_error(tmp_path):
    outage = {"step.sh": "echo npm error code ENOTFOUND; exit 1\n"}
    result = check_change(tmp_path, STEPS["setup"], WORKING, outage)
    assert (result.outcome, result.findings) == ("error", [])
    assert "ENOTFOUND" in result.error


def test_what_setup_and_build_can_see_and_do(tmp_path):
    setup = "mkdir -p web/node_modules/lib; (ls -A web; echo $MODE) > web/node_modules/lib/seen"
    build = "cp web/node_modules/lib/seen built; echo $MODE >> built; echo cheat > test_a.py"
    setup += "; touch web/conftest.py"
    build += "; mkdir tests; touch conftest.py pytest.ini tests/test_new.py tests/data.json"
    settings = (
        f'env.MODE = "test"\nsetup_inputs = ["web/package*.json"]\n'
        f"setup = [{json.dumps(setup)}]\nbuild = {json.dumps(build)}\n"
    )
    base = {"web/package.json": "{}", "web/main.js": "", "test_a.py": "as committed\n"}
    commands = {
        "inputs-only": 'test "$(echo $(cat built))" = "node_modules package.json test"',
        "read-only": "! touch web/node_modules/lib/seen",
        "tools-can-cache": "mkdir web/node_modules/.vite",
        "none-are-added": 'test "$(ls *.ini conftest.py web/*.py tests/*)" = tests/data.json',
        "tests-are-kept": "grep committed test_a.py",
    }
    plan = plan_of(task("work", *(holds(key, run, guard=True) for key, run in commands.items())))
    result = check_change(tmp_path, settings, base, {}, plan)
    assert result.outcome == "passed", result.findings


def test_the_base_decides_which_files_a_build_may_not_rewrite(tmp_path):
    """A folder that is named like the project is source, so the change claims that name."""
    base = {"step.sh": "", "app/testing/test_a.py": "", "app/testing/expected.txt": "committed"}
    change = {
        "step.sh": "echo rewritten > app/testing/expected.txt",
        "setup.cfg": "[metadata]\nname = testing\n",
    }
    kept = holds("kept", "grep committed app/testing/expected.txt", guard=True)
    result = check_change(tmp_path, STEPS["build"], base, change, plan_of(task("work", kept)))
    assert statuses(result)["kept"] == "passed"


def check_with_ci(folder, steps, change):
    files = {
        "prices.example": "3",
        "shop.py": "def price():\n    return int(open('prices').read())\n",
        "test_shop.py": "import shop\n\n\ndef test_price():\n    assert shop.price() == 3\n",
        "proofmill.toml": "checks.mypy.enabled = false\nchecks.ruff.enabled = false\n",
    }
    repo = make_repo(folder / "repo", files, one_step(f"{steps}\npytest"))
    write(repo, change)
    return check(repo)


def test_the_tests_get_what_ci_generates_even_if_another_step_lacks_its_tool(tmp_path):
    steps = "pybabel compile\ncp prices.example prices"
    result = check_with_ci(tmp_path, steps, {"shop.py": "def price():\n    return 4\n"})
    assert [finding.code for finding in result.findings] == [Code.TEST_BROKEN]
    assert Code.STATED_STEP_FAILED in [note.code for note in result.coded_notes]
    assert result.environment.build.value == "pybabel compile && cp prices.example prices"


def test_a_change_that_breaks_a_step_fails_and_its_own_steps_need_approval(tmp_path):
    steps = "cp prices.example prices\nmkdir out/logs"
    result = check_with_ci(tmp_path, steps, {"out": ""} | one_step(f"{steps}\ntouch a\npytest"))
    assert {(finding.code, finding.status) for finding in result.findings} == {
        (Code.SETUP_FAILED, "failed"),
        (Code.STATED_STEP_ADDED, "unresolved"),
    }


@pytest.mark.thorough
def test_the_tests_get_the_locales_that_ci_generates(tmp_path):
    test = "import locale\ndef test_comma():\n    locale.setlocale(locale.LC_ALL, 'de_DE.UTF-8')\n"
    test += "    assert locale.atof('1,5') == 1.5\n"
    steps = "sudo locale-gen de_DE.UTF-8\ncp prices.example prices"
    result = check_with_ci(tmp_path, steps, {"test_locale.py": test})
    assert (result.outcome, result.tests.passed) == ("passed", 2)


@pytest.mark.thorough
def test_a_run_that_lacks_a_package_which_could_not_be_installed_names_it(tmp_path):
    files = {"conftest.py": "import gone\n", "test_a.py": "def test_a(): pass\n", "a.py": ""}
    repo = make_repo(tmp_path / "repo", files, one_step("pip install six==0.0.1\npytest"))
    write(repo, {"a.py": "A = 1\n"})
    (finding,) = check(repo).findings
    assert "These could not be installed: six==0.0.1" in finding.message
