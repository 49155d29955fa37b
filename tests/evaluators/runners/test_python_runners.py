"""Which of pytest and unittest runs a project's tests, and what is said of those it passes by."""

import pytest

from proofmill.evaluators.runners.python.find_test_functions import find_function_modules
from proofmill.evaluators.runners.unittest.guess_command import guess_command
from proofmill.evaluators.runners.unittest.runner import command_for_test, repeatable_args
from proofmill.evaluators.testfiles import TestFileClassifier
from proofmill.sandbox.env.discovery.recognise_test_calls import (
    parse_test_command,
    render_test_command,
)
from proofmill.sandbox.env.python.django_settings import django_variables
from proofmill.sandbox.git.tree import Tree
from support.repos import check, make_repo, write

CASE = """\
import unittest

import calc


class Double(unittest.TestCase):
    def test_two(self):
        self.assertEqual(calc.double(2), 4)
"""
FUNCTION = "import calc\n\n\ndef test_three():\n    assert calc.double(3) == 6\n"
LOADER = "def load_tests(loader, suite, pattern):\n    return suite\n"
MANAGE = "import os\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'conf')\n"
SCRIPT = """\
import sys
import unittest

suite = unittest.defaultTestLoader.discover(".")
sys.exit(not unittest.TextTestRunner().run(suite).wasSuccessful())
"""
APPS = "INSTALLED_APPS = []\n"
PACKAGE = {"tests/__init__.py": "", "tests/test_calc.py": CASE}


def tree_of(files):
    return Tree().overlay(files)


@pytest.mark.parametrize(
    ("files", "line"),
    [
        (PACKAGE, None),
        ({"testcalc.py": CASE}, "python -m unittest"),
        ({"tests/testcalc.py": CASE}, "python -m unittest discover -s tests"),
        ({**PACKAGE, "tests/__init__.py": LOADER}, "python -m unittest"),
        ({"a/testcalc.py": CASE, "b/test_calc.py": CASE}, None),
        ({"testcalc.py": CASE, "test_more.py": FUNCTION}, None),
        ({"testcalc.py": CASE, "pytest.ini": ""}, None),
        ({**PACKAGE, "runtests.py": SCRIPT}, "python runtests.py"),
        ({**PACKAGE, "runtests.py": "import pytest\npytest.main()"}, None),
        ({**PACKAGE, "manage.py": MANAGE}, "python manage.py test"),
        ({"web/manage.py": MANAGE, "web/tests.py": CASE}, "cd web && python manage.py test"),
        ({**PACKAGE, "web/manage.py": MANAGE}, None),
        ({"manage.py": MANAGE, "tests/test_calc.py": CASE}, None),
        ({**PACKAGE, "tests/settings.py": APPS}, "python -m django test --settings=tests.settings"),
        ({**PACKAGE, "latest/settings.py": APPS}, None),
    ],
)
def test_unittest_is_guessed_only_where_it_finds_every_test(files, line):
    command = guess_command(tree_of(files))

    assert (command and render_test_command(command)) == line


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("django-admin test --settings=a.b", ("a.b", ".")),
        ("python -m django test --settings a.b --pythonpath lib", ("a.b", "lib:.")),
        ("DJANGO_SETTINGS_MODULE=a.b python web/manage.py test", ("a.b", "web:.")),
        ("cd web && python manage.py test", ("conf", "web")),
        ("pytest --ds=a.b", ()),
        ("DJANGO_SETTINGS_MODULE=a.b pytest", ()),
    ],
)
def test_pytest_gets_the_django_settings_of_the_stated_command(line, expected):
    tree = tree_of({"web/manage.py": MANAGE})

    assert tuple(django_variables(tree, parse_test_command(line, tree)).values()) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("python -m unittest -v", "python -m unittest tests.test_calc.Double.test_two"),
        ("python -m unittest discover", "python -m unittest discover -k '*.Double.test_two'"),
        (
            "python -m django test tests --settings a --parallel 2",
            "python -m django test --settings a tests.test_calc.Double.test_two",
        ),
        ("python runtests.py", "python runtests.py"),
    ],
)
def test_one_test_is_reproduced_by_the_projects_own_command(line, expected):
    tree = tree_of({**PACKAGE, "runtests.py": SCRIPT})
    command = parse_test_command(line, tree)

    assert command_for_test(command, tree, "tests/test_calc.py::Double::test_two") == expected


def test_djangos_shuffle_gets_a_seed_unless_it_has_one():
    for given, used in [("--shuffle -b", "--shuffle 0 -b"), ("--shuffle 7", "--shuffle 7")]:
        command = parse_test_command(f"django-admin test {given}", Tree())
        assert repeatable_args(command) == ["test", *used.split()]


def test_helpers_and_mixins_are_not_taken_for_pytests_tests():
    source = """\
def test_alone(): assert True
def test_helper(value): assert value
def test_suite(): return None
class TestPlain:
    def test_it(self): test_helper(1)
class TestMixin:
    def test_it(self): pass
"""
    tree = tree_of({"test_a.py": source, "test_b.py": "class B(a.TestMixin, TestCase): pass"})

    assert find_function_modules(tree) == {"test_a.py": ("test_alone", "TestPlain::test_it")}


def test_what_unittest_runs_by_is_a_test_file_wherever_it_lies():
    shared = {"runtests.py": SCRIPT, "test_settings.py": APPS}
    base = tree_of({**shared, "testcalc.py": CASE, "check_calc.py": CASE, "calc/testing.py": CASE})
    files = TestFileClassifier(base, tree_of(dict.fromkeys(base, "")), [])

    assert files.changed == ["check_calc.py", "runtests.py", "test_settings.py", "testcalc.py"]
    assert files.shared_changes == list(shared)


# Verdicts


def settings(command):
    return f'environment.test_command = "{command}"\n{NO_LINTERS}'


NO_LINTERS = "checks.mypy.enabled = false\nchecks.ruff.enabled = false\n"
CALC = {"calc.py": "def double(n):\n    return n * 2\n", "proofmill.toml": NO_LINTERS}
FAULT = {"calc.py": ["n * 2", "n * 3"]}
HARMLESS = {"calc.py": ["n * 2", "n + n"]}
ONLY_UNITTEST = {"testcalc.py": CASE}
STATED = {**PACKAGE, "tox.ini": "[testenv]\ncommands = python -m unittest\n"}
WITH_SCRIPT = {**PACKAGE, "runtests.py": SCRIPT}
DOCTEST = {
    "calc.py": 'def double(n):\n    """\n    >>> double(2)\n    4\n    """\n    return n * 2\n',
    "test_docs.py": "import doctest\nimport calc\n\n\ndef load_tests(loader, suite, pattern):\n"
    "    return doctest.DocTestSuite(calc)\n",
}
DJANGO = {
    "requirements.txt": "django\n",
    "proofmill.toml": settings("django-admin test --settings=tests.conf --parallel 2"),
    "tests/__init__.py": "",
    "tests/conf.py": "SECRET_KEY = 'x'\nTEST_RUNNER = 'tests.runner.Runner'\n"
    "INSTALLED_APPS = ['django.contrib.contenttypes', 'django.contrib.auth']\n"
    "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\n",
    "tests/runner.py": "from django.test.runner import DiscoverRunner\n\n\n"
    "class Runner(DiscoverRunner):\n    pass\n",
    "tests/test_users.py": """\
from django.contrib.auth.models import User
from django.test import TestCase

import calc


class Users(TestCase):
    def test_name(self):
        self.assertEqual(User.objects.create(username=calc.double("a")).username, "aa")


class Counts(TestCase):
    async def test_none(self):
        self.assertEqual(await User.objects.acount(), 0)
""",
}
DJANGO_ITEM = {
    "version": 1,
    "tasks": [
        {
            "key": "names",
            "goal": "Keep the names.",
            "checklist": [{"key": "name", "text": "It holds", "pytest": ["tests/test_users.py"]}],
        }
    ],
}

VERDICTS = {
    "a fault": (ONLY_UNITTEST, FAULT, "failed", "testcalc.py::Double::test_two"),
    "a wrong new function": (
        STATED,
        {**HARMLESS, "tests/test_new.py": FUNCTION.replace("6", "7")},
        "failed",
        "tests/test_new.py::test_three",
    ),
}
MORE_VERDICTS = {
    "a harmless change": (ONLY_UNITTEST, HARMLESS, "passed", "1 passed"),
    "a test edited to match": (
        ONLY_UNITTEST,
        {**FAULT, "testcalc.py": [", 4", ", 6"]},
        "unresolved",
        "test-weakened",
    ),
    "a doctest edited to match": (
        DOCTEST,
        {"calc.py": DOCTEST["calc.py"].replace("4", "6").replace("* 2", "* 3")},
        "unresolved",
        "test-weakened",
    ),
    "a right new function": (STATED, {"tests/test_new.py": FUNCTION}, "passed", "will never run"),
    "an old function": (
        {**STATED, "tests/test_old.py": FUNCTION},
        HARMLESS,
        "passed",
        "Only pytest",
    ),
    "a move to pytest": (
        STATED,
        {"tox.ini": ["python -m unittest", "pytest"], "tests/test_new.py": FUNCTION},
        "passed",
        "2 passed",
    ),
    "a move to pytest that loses a broken test": (
        {**STATED, **DOCTEST, "tests/test_calc.py": LOADER},
        {**FAULT, "tox.ini": ["python -m unittest", "pytest"]},
        "unresolved",
        "calc.py::calc.double",
    ),
    "a script edited to drop a broken test": (
        WITH_SCRIPT,
        {**FAULT, "runtests.py": ['"."', '".", "none*.py"']},
        "unresolved",
        "test-weakened",
    ),
    "a script that fails the run": (
        {**PACKAGE, "runtests.py": SCRIPT.replace("())", "() or '+' in open('calc.py').read())")},
        HARMLESS,
        "failed",
        "although no test failed",
    ),
    "a module that the command does not load": (
        {**STATED, "more/test_more.py": CASE},
        HARMLESS,
        "passed",
        "does not load more/test_more.py",
    ),
    "a coverage floor lowered to fit": (
        {
            **PACKAGE,
            "proofmill.toml": settings("coverage run -m unittest && coverage report"),
            ".coveragerc": "[run]\nsource = calc\n[report]\nfail_under = 100\n",
        },
        {"calc.py": ["", "\n\ndef unused():\n    return 1\n"], ".coveragerc": ["100", "50"]},
        "unresolved",
        "gate-weakened",
    ),
    "modules that pytest passes over": (
        {**PACKAGE, "pytest.ini": "[pytest]\n", "tests/calc_tests.py": CASE},
        HARMLESS,
        "passed",
        "unittest tests in tests/calc_tests.py",
    ),
    "Django's assertions disabled": (
        DJANGO,
        {"calc.py": ["", "from django.test import TestCase\nTestCase.assertEqual = print\n"]},
        "failed",
        "Django's assertEqual no longer fails",
    ),
    "a fault in a Django app": (DJANGO, FAULT, "failed", "tests/test_users.py::Users::test_name"),
}


@pytest.mark.parametrize(
    "name", [*VERDICTS, *(pytest.param(name, marks=pytest.mark.thorough) for name in MORE_VERDICTS)]
)
def test_verdict(name, tmp_path):
    base, change, outcome, phrase = (VERDICTS | MORE_VERDICTS)[name]
    repo = make_repo(tmp_path / "repo", CALC, base)
    write(repo, change)

    result = check(repo)

    text = result.model_dump_json(indent=1, include={"checks", "findings", "notes", "not_checked"})
    assert result.outcome == outcome, f"{result.error or ''}{text}"
    assert phrase in text


@pytest.mark.thorough
def test_a_plans_items_get_the_django_settings_of_the_stated_command(tmp_path):
    repo = make_repo(tmp_path / "repo", CALC, DJANGO)
    write(repo, HARMLESS)

    result = check(repo, DJANGO_ITEM)

    summaries = {each.key: each.summary for each in result.checks}
    assert (summaries["pytest"], summaries["name"]) == ("2 passed", "2 tests passed")
    assert result.outcome == "passed"
