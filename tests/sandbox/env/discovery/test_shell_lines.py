"""What is made of the shell scripts in a workflow, and of `environment.test_command`."""

import pytest

from proofmill.sandbox.env.discovery.read_project_statements import read_statements
from proofmill.sandbox.env.discovery.recognise_test_calls import (
    TestCommandError,
    parse_test_command,
    render_test_command,
)
from support.statements import PYPROJECT, installs_of, line_of, no_tools, one_step, project, stated

FILES = {
    "pyproject.toml": PYPROJECT,
    "requirements/test.txt": "",
    "site/manage.py": "",
    "runtests.py": "from django.test.utils import get_runner",
    "plugin/pyproject.toml": "",
    "scripts/test": """\
        #!/bin/sh -e
        cd "$(dirname "$0")/.."
        if [ -d venv ]; then prefix="venv/bin/"; fi
        if [ -z "$GITHUB_ACTIONS" ]; then set -- -k local; fi
        ${prefix}pytest --strict-markers "$@"
    """,
}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("python -m pytest -k 'not a' \\\n  tests", "pytest -k 'not a' tests"),
        ("xvfb-run -a -s '-screen 0' uv run --with x -- py.test -v 2>&1 | tee log", "pytest -v"),
        (
            "env A=1 timeout 60 poetry run python3.11 -Werror -m pytest",
            "A=1 python -Werror -m pytest",
        ),
        ("export A='x y'; B=2; C=$B pytest", "A='x y' C=2 pytest"),
        ("PYTHONPATH=$PWD/src:$PYTHONPATH pytest", "PYTHONPATH=src pytest"),
        (
            "cd site && ./manage.py test --settings=ci",
            "cd site && python manage.py test --settings=ci",
        ),
        ("(cd site; ls); django-admin test", "python -m django test"),
        ("python -m coverage run `which django-admin` test a", "coverage run -m django test a"),
        ("python runtests.py -v 2", "python runtests.py -v 2"),
        ("python -m unittest discover -s tests", "python -m unittest discover -s tests"),
        ("cd tests; bash ../scripts/test -v", "pytest --strict-markers -v"),
        ('run() { pytest "$@"; }; run -q', "pytest -q"),
        ("case $RUNNER_OS in Win*) pytest -a;; *) pytest -b;; esac", "pytest -b"),
        ("[[ $CI == true && -z $NO ]] && o=-a || o=-b; pytest $o ${MORE:--q}", "pytest -a -q"),
        ("pytest tests/*/", "pytest tests/api tests/unit"),
        ("pytest --version; pytest -q tests/api; exit 0; pytest", "pytest -q tests/api"),
        ("PYTEST_ADDOPTS='-ra' FORCE_COLOR=1 pytest --junitxml out/a.xml -v", "pytest -ra -v"),
        ("pytest -n $(nproc) --cov=$(python where.py) -v", "pytest -v"),
        # Each of these would run other tests than CI does.
        ("pytest $(python changed.py)", None),
        ("if grep -q x y; then o=tests/api; fi; pytest $o", None),
        ("pytest --ds=$(cat name)", None),
        ("mkdir empty; cd empty; pytest --pyargs shop", None),
        ("pytest generated/", None),
    ],
)
def test_the_test_command_in_a_script(script, expected):
    assert line_of(stated(FILES | one_step(script))) == expected


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("coverage run -m pytest; coverage report --fail-under=90", ("--fail-under=90",)),
        ("coverage run -m pytest; coverage report", ()),
        ("coverage run -m pytest; coverage report --fail-under=90 || true", None),
        ("coverage run -m pytest; coverage run -a demo; coverage report --fail-under=90", None),
        ("coverage report --fail-under=90; coverage run -m pytest", None),
    ],
)
def test_a_coverage_report_is_a_gate_only_on_the_data_of_this_run(script, expected):
    command = stated(one_step(script)).test_command
    assert (command.coverage_run, command.coverage_report) == ((), expected)


def test_a_floor_after_pytest_cov_becomes_its_option():
    statements = stated(one_step("pytest --cov=shop; coverage report --fail-under 95"))
    assert line_of(statements) == "pytest --cov=shop --cov-fail-under=95"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("pip install -U pip tox -e '.[pdf]' --group test", ["extra pdf", "group test"]),
        ("cd requirements; pip install -r test.txt; cd -", ["-r requirements/test.txt"]),
        (
            "pip install -Ur requirements/test.txt -qe .[xml]",
            ["extra xml", "-r requirements/test.txt"],
        ),
        ("pip install django; uv pip install 'Django<6'", ["Django<6"]),
        ("pip install $(ls dist/*.whl)[xml] ./plugin[x]", ["extra xml", "./plugin[x]"]),
        ("pip install -i https://packages.example/simple secret-tool", []),
        ("uv sync", ["group dev"]),
        ("uv sync --no-dev --group test --all-extras --no-extra xml", ["extra pdf", "group test"]),
        ("uv run --only-group docs --with 'a>1,b[c,d]' x", ["group docs", "a>1", "b[c,d]"]),
        ("export UV_NO_SYNC=1; uv sync --only-group test; uv run x", ["group test"]),
        ("poetry install -E pdf --without docs,dev", ["extra pdf", "group test"]),
        ("pdm install -dG test,xml", ["extra xml", "group test"]),
        ("flit install", ["extra pdf", "extra xml"]),
        ("pipenv install --dev", ["flask", "pytest>=8"]),
    ],
)
def test_what_install_commands_ask_for(script, expected):
    pipfile = {"Pipfile": '[packages]\nflask = "*"\n[dev-packages]\npytest = ">=8"'}
    statements = stated(FILES | pipfile | one_step(f"{script}\npytest\npip install later"))
    assert installs_of(statements) == expected


@pytest.mark.parametrize(
    "line",
    [
        "pytest",
        "A='$x y' pytest -m 'not slow' ''",
        "cd site && python -W error manage.py test",
        "coverage run --branch -m unittest discover && coverage report --fail-under=80",
        "python -X dev -m coverage run runtests.py",
    ],
)
def test_the_setting_is_rendered_as_it_was_read(line):
    command = parse_test_command(line, project(FILES))
    assert (render_test_command(command), command.source) == (line, "settings")


def test_the_setting_replaces_only_the_command():
    tree = project(FILES | one_step("uv run --group test pytest -a"))
    statements = read_statements(tree, ["3.11"], no_tools, "pytest -b")
    assert line_of(statements) == "pytest -b"
    assert installs_of(statements) == ["group dev", "group test"]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("tox", "should call pytest"),
        ("pytest a; pytest b", "only once"),
        ("pytest 'a", "quotes"),
        ("./configure && pytest", "also runs configure"),
        ("pytest $ARGS", "depends on a variable"),
        ("cd nowhere && pytest", "folder"),
    ],
)
def test_a_setting_that_cannot_be_reported_on_is_refused(line, problem):
    with pytest.raises(TestCommandError, match=problem):
        parse_test_command(line, project(FILES))
