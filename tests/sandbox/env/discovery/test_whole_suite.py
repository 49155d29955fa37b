"""A command that runs a part of what CI runs is never taken for the whole."""

import pytest

from support.statements import installs_of, line_of, one_step, stated, workflow


def on_python(version, script):
    setup = f"{{uses: actions/setup-python@v5, with: {{python-version: '{version}'}}}}"
    return f'{{steps: [{setup}, run: "{script}"]}}'


@pytest.mark.parametrize(
    ("lowest", "highest", "expected"),
    [
        ("pytest tests/api", "pytest tests", "pytest tests"),
        ("pytest -m 'not slow'", "pytest", "pytest"),
        ("pytest -q", "pytest -q --runslow", "pytest -q --runslow"),
        # These files may be in a syntax that the lower Python lacks.
        ("pytest --ignore tests/api", "pytest", "pytest --ignore tests/api"),
        ("pytest -q", "pytest $(python changed.py)", "pytest -q"),
    ],
)
def test_what_only_another_python_runs_is_run_too(lowest, highest, expected):
    old = on_python("3.10", f"pip install old; {lowest}")
    new = on_python("3.12", f"pip install new; {highest}")
    statements = stated(workflow(f"a: {old}\nb: {new}"))
    assert (line_of(statements), installs_of(statements)) == (expected, ["old"])


@pytest.mark.parametrize("part", ["tests/api", "-m quick", "--integration-only"])
@pytest.mark.parametrize(
    "main",
    [
        "test: {steps: [run: docker compose run web sh -c 'pytest -q']}",
        "test: {steps: [run: invoke test]}",
        "test: {steps: [run: make test-all]}",
        "test: {steps: [run: python tools/run_tests.py]}",
        "test: {steps: [run: find tests | xargs pytest]}",
        "test: {uses: org/shared/.github/workflows/python.yml@v1}",
        "test-and-publish: {steps: [run: pytest]}",
    ],
)
def test_a_part_does_not_stand_for_a_suite_that_runs_elsewhere(main, part):
    files = {"tools/run_tests.py": "import subprocess", "Makefile": "test-%:\n\tpytest"}
    jobs = f"{main}\nquick: {{steps: [run: pytest {part}]}}"
    assert line_of(stated(workflow(jobs) | files)) == "pytest"


@pytest.mark.parametrize("part", ["tests/api", "-m quick"])
def test_a_part_is_obeyed_if_ci_runs_no_more(part):
    jobs = f"""
        test: {{steps: [run: pip install pytest; black tests; npm test; pytest {part}]}}
        e2e: {{steps: [run: pytest tests/unit -m browser, run: docker run web pytest]}}
    """
    assert line_of(stated(workflow(jobs))) == f"pytest {part}"


def test_a_task_for_a_part_yields_to_a_job_of_any_name_that_runs_more():
    files = workflow("deploy: {steps: [run: pytest -q]}") | {
        "Makefile": "test:\n\tpytest tests/api"
    }
    assert line_of(stated(files)) == "pytest -q"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("pytest --benchmark-only; pytest -q", "pytest -q"),
        ("pytest --setup-plan", None),
        ("cd shop; pytest", None),
        ("pytest --doctest-modules shop", None),
        ("python -m unittest; pytest", "pytest"),
        ("pytest tests/unit; ls | while read f; do pytest $f; done", "pytest"),
        ("pytest --snapshot-update -q", "pytest -q"),
        ("pytest --shard=1/2 -q; pytest --shard=2/2 -q", "pytest -q"),
        ("SHARD_INDEX=0 pytest; SHARD_INDEX=1 pytest", "pytest"),
        ("pytest; pytest --doctest-modules", "pytest --doctest-modules"),
        ("pytest -m 'not slow'; pytest -m slow --run-slow", "pytest --run-slow"),
        ("pytest shop tests; pytest --doctest-modules shop", "pytest shop tests --doctest-modules"),
        ("pytest; pytest --doctest-modules shop", "pytest tests shop --doctest-modules"),
        ("pytest --data tests/api --junitxml=a.xml", "pytest --data tests/api"),
        ("python -m unittest discover -p 'a*'; python -m unittest discover -p 'b*'", None),
        ("python manage.py test shop.a; invoke test", "python manage.py test"),
    ],
)
def test_options_that_decide_which_tests_run(script, expected):
    assert line_of(stated(one_step(script) | {"shop/a.py": "", "manage.py": ""})) == expected


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("python make_test_data.py", None),
        ("python testmanage.py migrate", None),
        ("python testmanage.py migrate; python testmanage.py test", "python testmanage.py test"),
        ("python runtests.py", "python runtests.py"),
    ],
)
def test_a_script_is_no_runner_just_for_its_name(script, expected):
    files = {
        "make_test_data.py": "from unittest import mock\ncall_command('loaddata')",
        "testmanage.py": "QUIET = 'test' in sys.argv\nexecute_from_command_line(sys.argv)",
        "runtests.py": "execute_from_command_line([sys.argv[0], 'test'])",
    }
    assert line_of(stated(one_step(script) | files)) == expected


@pytest.mark.parametrize(
    ("addopts", "script", "expected"),
    [
        ("-m 'not slow'", "pytest; pytest -m slow", "pytest -m ''"),
        (
            "-m 'not (slow or web)'",
            "pytest; pytest -m slow",
            "pytest -m '(not (slow or web)) or (slow)'",
        ),
        ("-q", "pytest -m unit; pytest -m api", "pytest -m '(unit) or (api)'"),
        ("-m 'not web'", "pytest tests/api; pytest tests", "pytest tests"),
    ],
)
def test_marks_are_joined_with_those_in_the_settings(addopts, script, expected):
    files = one_step(script) | {"pytest.ini": f"[pytest]\naddopts = {addopts}"}
    assert line_of(stated(files)) == expected


@pytest.mark.parametrize(("folder", "expected"), [("plugin", None), ("tests/api", "pytest -q")])
def test_a_command_stands_for_one_in_another_folder_only_if_it_looks_there(folder, expected):
    files = {"pytest.ini": "[pytest]\ntestpaths = tests", "plugin/test_e.py": ""}
    assert line_of(stated(one_step(f"pytest -q; cd {folder}; pytest") | files)) == expected


@pytest.mark.parametrize(
    ("ignored", "runner"), [("--ignore=.tox", "pytest"), ("--ignore tests/api", "unittest")]
)
def test_of_two_runners_pytest_is_taken_unless_it_leaves_tests_out(ignored, runner):
    statements = stated(one_step(f"python -m unittest\npytest {ignored}"))
    assert statements.test_command.runner == runner
