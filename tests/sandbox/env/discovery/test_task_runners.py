"""Commands that are found by following tox, nox, Hatch, make and others."""

from contextlib import closing

import pytest

from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.env.app_requirements import AppRequirements
from proofmill.sandbox.env.discovery.model import HookFiles, Sourced
from proofmill.sandbox.env.layers import Layers
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.protocol import SandboxError, SandboxOptions
from support.backends import quickest
from support.statements import PYPROJECT, installs_of, line_of, one_step, stated, workflow

MAKEFILE = """\
PYTHON ?= $(shell which python3)
FLAGS = -q $(MORE)
export MODE := test
ifeq ($(OS),Windows_NT)
FLAGS += --windows
else ifdef CI
FLAGS += --ci
else
FLAGS += --local
endif
all: test
deps:
\tpip install \\
\t  lxml
test: FLAGS += -ra
test: deps  ## Run the tests
\t@cd tests && $(PYTHON) -m pytest $(FLAGS)
lint:
\t-mypy tests
\t$(MAKE) types
types: ; mypy shop
"""
NOXFILE = """
    import nox
    from pathlib import Path

    HERE = Path(__file__).parent
    PYTHONS = ["3.9", "3.11"]

    def prepare(s, *more):
        s.install("-e", ".[pdf]", *more)

    @nox.session(python=PYTHONS)
    @nox.parametrize("django", ["4.2", "5.1"])
    def tests(session, django):
        prepare(session, f"django=={django}")
        args = session.posargs or [HERE / "tests"]
        if session.python == "3.11":
            args.append("-q")
        session.run("pytest", *args, env={"MODE": "test"})

    @nox.session
    def docs(session):
        session.run("pytest", "--doctest-glob=*.md")
"""
HATCH = """
    [tool.hatch.envs.default]
    dependencies = ["pytest"]
    scripts = {test = "pytest {args:tests}", cov = ["test --cov {args}"]}
    [tool.hatch.envs.all]
    features = ["pdf"]
    env-vars = {DATA = "{root}/data"}
    matrix = [{python = ["3.11", "3.12"]}]
"""
JUSTFILE = """\
quiet := "no"
install:
    pip install lxml
test *args="tests": install
    pytest {{ if quiet == "yes" { "-q" } else { "-v" } }} {{args}}
"""


@pytest.mark.parametrize(
    ("files", "ci", "line", "installs"),
    [
        ({"Makefile": MAKEFILE}, None, "cd tests && MODE=test pytest -q --ci -ra", ["lxml"]),
        (
            {"Makefile": MAKEFILE},
            "make FLAGS=-v",
            "cd tests && FLAGS=-v MODE=test pytest -v",
            ["lxml"],
        ),
        ({"noxfile.py": NOXFILE}, None, "MODE=test pytest tests -q", ["extra pdf", "django==5.1"]),
        (
            {"noxfile.py": NOXFILE},
            "nox -s tests-3.11 -- -v",
            "MODE=test pytest -v -q",
            ["extra pdf", "django==5.1"],
        ),
        ({"pyproject.toml": HATCH}, None, "pytest tests", ["pytest"]),
        (
            {"pyproject.toml": HATCH},
            "hatch run +py=3.11 all:cov",
            "DATA=data pytest --cov",
            ["extra pdf", "pytest"],
        ),
        ({"justfile": JUSTFILE}, None, "pytest -v tests", ["lxml"]),
        ({"justfile": JUSTFILE}, "just quiet=yes test -ra", "pytest -q -ra", ["lxml"]),
        (
            {"pyproject.toml": '[tool.pdm.scripts]\nt = {cmd = "pytest", env = {A = "1"}}'},
            "pdm t -q",
            "A=1 pytest -q",
            [],
        ),
        (
            {"pyproject.toml": '[tool.poe.tasks]\nunit = "pytest -q"\ntest = ["unit"]'},
            None,
            "pytest -q",
            [],
        ),
    ],
)
def test_a_task_runner_is_followed_from_ci_or_by_itself(files, ci, line, installs):
    statements = stated(files | (one_step(ci) if ci else {}))
    assert (line_of(statements), installs_of(statements)) == (line, installs)


def test_hatch_test_brings_its_own_packages():
    statements = stated(one_step("hatch test --cover -py 3.11 -v"))
    assert line_of(statements) == "pytest -v"
    assert "pytest-mock" in installs_of(statements)


def test_a_linter_whose_failure_is_ignored_is_no_statement():
    assert [(call.args, call.source) for call in stated({"Makefile": MAKEFILE}).mypy] == [
        (("shop",), "Makefile")
    ]


HOOKS = {
    ".pre-commit-config.yaml": """
        exclude: ^vendor/
        repos:
        - repo: https://example.org/mirrors-mypy
          hooks:
          - id: mypy
            files: ^shop/
            additional_dependencies: [types-six]
            language_version: python3.12
          - {id: mypy, args: [--strict], stages: [manual]}
        - repo: https://example.org/ruff-pre-commit
          hooks: [{id: ruff, args: [--select=E]}, id: ruff-format]
    """
}


def test_hooks_give_their_arguments_files_and_stubs():
    statements = stated(HOOKS)
    (mypy,), (ruff,) = statements.mypy, statements.ruff
    assert mypy.args == ("--ignore-missing-imports", "--scripts-are-modules")
    assert mypy.hook_files == HookFiles(include=("^shop/",), exclude=("^vendor/",))
    assert (mypy.only_packages, mypy.python) == (("types-six",), "3.12")
    assert statements.lint_requirements == (Sourced("types-six", ".pre-commit-config.yaml"),)
    assert ruff.args == ("--force-exclude", "--select=E")


def test_the_linters_that_ci_runs_come_first_and_leave_the_tests_versions_alone():
    jobs = """
        test: {steps: [run: pip install 'django>5'; pytest]}
        lint:
          steps:
          - run: pip install 'django<5' django-stubs .[xml] --group dev
          - run: mypy shop; mypy $(git diff --name-only); ruff format .; ruff check shop
    """
    statements = stated(HOOKS | workflow(jobs) | {"pyproject.toml": PYPROJECT})
    assert [call.args for call in statements.mypy + statements.ruff] == [("shop",), ("shop",)]
    assert [line.value for line in statements.lint_requirements] == ["django-stubs", ".[xml]"]
    assert statements.lint_groups.value == ("dev",)


# tox


@pytest.fixture(scope="module")
def open_tools():
    with closing(open_backend(quickest(), print)) as backend:
        yield Layers(backend, AppRequirements(), SandboxOptions(), print, None).open_tools


TOX_INI = """
    [tox]
    requires = tox-plugin-that-is-not-here
    envlist = py{38,311}-dj{42,51,main}-{sqlite,postgres}, types

    [gh-actions:env]
    DJANGO =
        4.2: dj42
        5.1: dj51

    [base]
    deps = pytest

    [testenv]
    deps =
        {[base]deps}
        dj42: django>=4.2,<5
        dj51: django>=5.1,<5.2
        py38: backports.zoneinfo
        -r {toxinidir}/tests/requirements.txt
    extras = pdf
    passenv = SHOP_*
    setenv = SECRET_KEY = {env:KEY:insecure}
    changedir = tests
    commands = {envpython} -m pytest --basetemp={envtmpdir} {posargs:-q}

    [testenv:types]
    deps = mypy
    changedir = .
    commands = mypy shop
"""
TOX_FILES = {"tox.ini": TOX_INI, "pyproject.toml": PYPROJECT, "tests/requirements.txt": ""}


def test_tox_answers_for_its_conditions_and_is_asked_only_once(open_tools):
    statements = stated(TOX_FILES, open_tools=open_tools)
    assert statements.pythons == Sourced(("3.8", "3.11"), "tox.ini")
    assert line_of(statements) == "cd tests && SECRET_KEY=insecure pytest -q"
    expected = ["extra pdf", "-r tests/requirements.txt", "pytest", "django>=5.1,<5.2"]
    assert installs_of(statements) == expected
    assert [call.args for call in statements.mypy] == [("shop",)]
    assert stated(TOX_FILES | {"shop/new.py": ""}) == statements


def test_a_job_chooses_among_toxs_environments_and_passes_it_variables(open_tools):
    jobs = """
        test:
          env: {DJANGO: "4.2", KEY: given, SHOP_MODE: a, OTHER: b}
          steps:
          - {uses: actions/setup-python@v5, with: {python-version: "3.11"}}
          - run: tox -- -v
    """
    statements = stated(TOX_FILES | workflow(jobs), open_tools=open_tools)
    assert line_of(statements) == "cd tests && SHOP_MODE=a SECRET_KEY=given pytest -v"
    assert "django>=4.2,<5" in installs_of(statements)


def test_tox_that_cannot_be_installed_is_not_the_projects_fault(open_tools, monkeypatch):
    def refuse(*args, **keywords):
        raise InstallError("no such package")

    monkeypatch.setattr(Layers, "python_layer", refuse)
    with pytest.raises(SandboxError, match="proofmill needs tox"):
        stated({"tox.ini": "[testenv]\ncommands = never-cached"}, open_tools=open_tools)


def test_tox_in_toml_and_settings_that_it_refuses(open_tools):
    toml = """
        [tool.tox.env_run_base]
        runner = "uv-venv-lock-runner"
        dependency_groups = ["test"]
        commands = [["pytest", {replace = "posargs", default = ["-q"], extend = true}]]
    """
    statements = stated({"pyproject.toml": PYPROJECT + toml}, open_tools=open_tools)
    assert (line_of(statements), installs_of(statements)) == ("pytest -q", ["group test"])
    assert line_of(stated({"tox.toml": "env_list = 3"}, open_tools=open_tools)) is None


def test_tests_of_the_installed_copy_are_those_of_the_source(open_tools):
    tox = """
        [tox]
        envlist = py311
        [testenv]
        changedir = .tox
        commands = pytest --doctest-modules {envsitepackagesdir}/shop {toxinidir}/tests
    """
    statements = stated({"tox.ini": tox, "src/shop/__init__.py": ""}, open_tools=open_tools)
    assert line_of(statements) == "pytest --doctest-modules src/shop tests"
