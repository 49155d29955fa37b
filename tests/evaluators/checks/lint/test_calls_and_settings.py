"""What is known of a linter before it runs: its calls, its use, and the files that steer it."""

import pytest

from proofmill.evaluators.checks.lint.custom_tool import CustomTool
from proofmill.evaluators.checks.lint.disable_suppressions import (
    directive_pattern,
    governs_one_line,
    names_its_rule,
)
from proofmill.evaluators.checks.lint.linter import LintSettings, with_settings
from proofmill.evaluators.checks.lint.linter_usage import LinterUsage, usage_of
from proofmill.evaluators.checks.lint.mypy_rules import Mypy
from proofmill.evaluators.checks.lint.ruff import Ruff
from proofmill.sandbox.env.discovery.model import ProjectStatements, ToolCommand
from proofmill.sandbox.git.tree import LINK, Entry, Tree
from proofmill.tasks.settings.model import CustomToolSettings

WORKFLOW = ".github/workflows/ci.yml"


def tree_of(files):
    return Tree().overlay(files)


def link(target):
    return Entry.of(target.encode(), LINK)


def calls_of(linter, line, tree=None, args=(), **fields):
    commands = (ToolCommand(args=tuple(line.split()), source="Makefile", **fields),)
    return linter.calls(ProjectStatements(mypy=commands, ruff=commands), args, tree or Tree())


def test_options_that_write_fix_or_install_are_dropped():
    [mypy] = calls_of(
        Mypy(), "--install-types --non-interactive --junit-xml out.xml --exclude old src --strict"
    )
    [ruff] = calls_of(Ruff(), "--fix --exit-zero --output-format=github --select I . -o r.txt")

    assert (mypy.options, mypy.targets) == (("--exclude", "old", "--strict"), ("src",))
    assert (ruff.options, ruff.targets) == (("--select", "I"), (".",))


def test_an_argument_file_is_read_from_the_given_tree_and_cannot_loop():
    tree = tree_of({"api/args": "--strict\n@more\n", "api/more": "app\n", "loop": "@loop"})

    [call] = calls_of(Mypy(), "@args", tree, folder="api")

    assert (call.options, call.targets) == (("--strict",), ("api/app",))
    assert calls_of(Mypy(), "@loop", tree)[0].targets == ("@loop",)


def test_the_settings_args_take_the_place_of_the_projects_calls():
    [call] = calls_of(Mypy(), "src", args=["--strict"])

    assert (call.options, call.targets, call.is_stated) == (("--strict",), (), False)


@pytest.mark.parametrize(
    ("files", "is_configured", "usage"),
    [
        ({}, True, LinterUsage.USED),
        ({}, False, LinterUsage.UNUSED),
        ({WORKFLOW: "run: pytest  # ruff comes later"}, True, LinterUsage.SETTINGS_ONLY),
        ({WORKFLOW: "run: ruff format --check"}, False, LinterUsage.NOT_IN_CI),
        ({WORKFLOW: "run: just lint", "justfile": "lint:\n  ruff check"}, True, LinterUsage.USED),
        ({WORKFLOW: "run: duty lint", "duties.py": "tools.ruff.check()"}, True, LinterUsage.USED),
        ({WORKFLOW: "run: pip install pytest-ruff; pytest --ruff"}, False, LinterUsage.NOT_IN_CI),
        ({WORKFLOW: "paths: [.ruff.toml]"}, True, LinterUsage.SETTINGS_ONLY),
        ({WORKFLOW: "run: proofmill pr"}, True, LinterUsage.USED),
        ({WORKFLOW: "uses: org/ci/.github/workflows/lint.yml@v1"}, True, LinterUsage.USED),
        ({".gitlab-ci.yml": "script: [ruff check]"}, True, LinterUsage.USED),
    ],
)
def test_a_tool_is_not_in_ci_only_if_no_task_names_it(files, is_configured, usage):
    calls = Ruff().calls(ProjectStatements(), (), Tree())

    assert usage_of("ruff", tree_of(files), calls, is_configured) is usage


@pytest.mark.parametrize(
    ("line", "is_named"),
    [
        ("f()  # noqa: F821", True),
        ("f()  # type: ignore[name-defined, misc]", True),
        ("f()  # pyright: ignore[reportUndefinedVariable]", True),
        ("f()  # pylint: disable=no-member", True),
        ("// eslint-disable-next-line eqeqeq", True),
        ("f()  # noqa", False),
        ("f()  # noqa: because", False),
        ("f()  # type: ignore", False),
        ("f()  # type: ignore[]", False),
        ("f()  # pylint: disable=all", False),
        ("# type: ignore[misc]", False),
        ("# pylint: disable=no-member", False),
        ("# ruff: noqa: F821", False),
        ("# mypy: disable-error-code=misc", False),
        ("// eslint-disable-next-line -- because", False),
        ("/* eslint-disable eqeqeq */", False),
        ("// @ts-expect-error", False),
    ],
)
def test_a_suppression_is_named_only_if_it_governs_one_place(line, is_named):
    assert names_its_rule(directive_pattern([]).search(f"x = 1\n{line}\n")) is is_named


@pytest.mark.parametrize(
    ("line", "is_one_line"),
    [
        ("f()  # noqa", True),
        ("f()  # type: ignore", True),
        ("// @ts-expect-error", True),
        ("// eslint-disable-next-line", True),
        ("# type: ignore", False),
        ("f()  # flake8: noqa", False),
        ("f()  # mypy: ignore-errors", False),
        ("f()  # pyrefly: ignore-errors", False),
        ("// @ts-nocheck", False),
        ("/* eslint-disable */", False),
    ],
)
def test_a_bare_suppression_is_told_from_a_file_wide_one(line, is_one_line):
    assert governs_one_line(directive_pattern([]).search(f"x = 1\n{line}\n")) is is_one_line


@pytest.mark.parametrize(
    ("linter", "line", "base", "edited"),
    [
        (Mypy(), "--config-file ci/types.ini", {"ci/types.ini": "[mypy]\na=1"}, "ci/types.ini"),
        (Mypy(), "", {"mypy.ini": link("ci/x"), "ci/x": "[mypy]\na=1"}, "ci/x"),
        (Mypy(), "--config-file=a/x.ini", {"a": link("b"), "b/x.ini": "[mypy]\na=1"}, "b/x.ini"),
        (
            Ruff(),
            "--config ci/a.toml",
            {"ci/a.toml": "extend='b.toml'", "ci/b.toml": ""},
            "ci/b.toml",
        ),
        (Ruff(), "", {"ruff.toml": "extend='a'", "a": link("b"), "b": "x=1"}, "b"),
        (Ruff(), "", {"ruff.toml": "x=1"}, "depot/pyproject.toml"),
    ],
)
def test_the_bases_settings_apply_whatever_leads_to_them(linter, line, base, edited):
    base = tree_of(base)
    tree = base.overlay({edited: "[tool.ruff]\n", "depot/new.py": ""})

    configured = with_settings(linter, tree, LintSettings(base, calls_of(linter, line)))

    assert base.differences(configured) == ["depot/new.py"]


def test_stubs_that_stand_for_other_code_steer_mypy():
    base = tree_of({"mypy.ini": "[mypy]\nmypy_path = stubs:src", "src/depot/a.py": ""})
    steering = {"stubs/depot/a.pyi", "src/json.pyi", "yaml/__init__.pyi"}
    tree = base.overlay(dict.fromkeys([*steering, "src/depot/_native.pyi", "src/depot/b.py"], ""))

    assert Mypy().referenced_files(base, tree, calls_of(Mypy(), "src")) == steering


@pytest.mark.parametrize(
    ("run", "base", "steering"),
    [
        ("eslint --ignore-path skip.txt src/a.js", {}, ["skip.txt"]),
        ("eslint -c lint/base.js --rulesdir rules src", {}, ["lint/base.js", "rules/one.js"]),
        ("pylint --load-plugins=checks.own depot", {}, ["checks/own.py"]),
        (
            "sh lint.sh",
            {"lint.sh": "flake8 @args.txt\n./more.sh"},
            ["args.txt", "more.sh", ".flake8"],
        ),
        ("make lint", {}, ["Makefile"]),
        ("npm run lint", {"package.json": '{"scripts": {"lint": "node ci/l.js"}}'}, ["ci/l.js"]),
        ("pyright", {"pyproject.toml": "[tool.pyright]\nstubPath = 'st'"}, ["st/six.pyi"]),
        (
            "tsc",
            {"tsconfig.json": '{"extends": "ts/a.json", "files": ["src/a.js"]}'},
            ["ts/a.json"],
        ),
    ],
)
def test_what_a_custom_tool_is_pointed_to_steers_it_and_its_targets_do_not(run, base, steering):
    base = tree_of(base)
    targets = ["src/a.js", "src/words.json", "depot/a.py", "README.md"]
    tree = base.overlay(dict.fromkeys([*steering, *targets], "edited"))
    tool = CustomTool("tool", CustomToolSettings(run=run))

    assert tool.referenced_files(base, tree, ()) == set(steering)


def test_a_files_name_stays_one_word_in_the_command_that_reproduces_its_error():
    calls = Ruff().calls(ProjectStatements(), (), Tree())

    assert Ruff().reproduce("my $(id).py", calls) == "ruff check 'my $(id).py'"
