"""Which files are the tests' side, and what the base's exam is made of."""

import pytest

from proofmill.evaluators.testfiles import TestFileClassifier
from proofmill.sandbox.git.tree import Tree

A_TEST = "def test_it(): ...\n"


def sides(base, change=None, globs=()):
    tree = Tree().overlay(base)
    return TestFileClassifier(tree, tree.overlay(change or {}), globs)


@pytest.mark.parametrize(
    ("path", "base", "is_test_file"),
    [
        ("tests/data/a.json", {}, True),
        ("shop/conftest.py", {}, True),
        ("shop/tests.py", {"shop/tests.py": A_TEST}, True),
        ("shop/contest.py", {}, False),
        ("shop/testing/client.py", {}, False),
        ("shop/testing/client.py", {"shop/testing/test_a.py": A_TEST}, True),
        ("check_a.py", {"pytest.ini": "[pytest]\npython_files = check_*.py"}, True),
        ("shop/cart.py", {"pytest.ini": "[pytest]\npython_files = *.py"}, False),
        ("test_utils/fakes.py", {}, True),
        ("test_utils/fakes.py", {"pyproject.toml": "[project]\nname = 'test-utils'"}, False),
        ("kit/db.py", {"conftest.py": "pytest_plugins = [\n 'kit.db',\n]", "kit/db.py": ""}, True),
        ("kit.py", {"tox.ini": "[pytest]\naddopts = -p kit", "kit.py": ""}, True),
        (
            "kit.py",
            {"tox.ini": "[pytest]\naddopts = -p kit", "kit.py": "", "setup.py": "pytest11"},
            False,
        ),
        ("shop/ab_test.py", {"shop/cart.py": "from shop import (\n    ab_test,\n)"}, False),
        ("shop/ab_test.py", {"shop/cart.py": "import ab_test", "shop/ab_test.py": A_TEST}, True),
    ],
)
def test_is_test_file(path, base, is_test_file):
    assert sides(base).is_test_file(path) == is_test_file


def test_settings_can_name_further_test_files():
    assert sides({}, globs=["samples/**"]).is_test_file("samples/a.txt")


def test_a_change_cannot_move_a_file_of_the_base_to_the_other_side():
    base = {"shop/cart.py": "", "shop/cart_test.py": "def it_adds(): ..."}
    change = {"shop/cart.py": "import cart_test", "conftest.py": "pytest_plugins = 'shop.cart'"}

    found = sides(base, change)

    assert found.is_test_file("shop/cart_test.py")
    assert not found.is_test_file("shop/cart.py")


def test_the_exam_is_the_new_source_under_the_old_tests():
    base = {"shop.py": "old", "tests/test_a.py": "old", "tests/test_gone.py": "old"}
    change = dict.fromkeys(["shop.py", "tests/test_a.py", "conftest.py"], "new")

    tree = sides(base, change | {"tests/test_gone.py": None}).exam.tree

    assert {path: tree.text(path) for path in tree} == base | {"shop.py": "new"}


def test_the_old_settings_go_beside_a_file_that_also_builds_the_change():
    old, new = "[tool.pytest.ini_options]\naddopts = '-q'", "[project]\nname = 'shop'"

    exam = sides({"pyproject.toml": old}, {"pyproject.toml": new}).exam

    assert (exam.tree.text(exam.settings_file), exam.tree.text("pyproject.toml")) == (old, new)


def test_a_test_module_is_shared_only_if_something_imports_it():
    base = {"test_a.py": A_TEST, "test_b.py": A_TEST, "test_c.py": "from test_a import test_it"}

    assert sides(base, {"test_a.py": "", "test_b.py": ""}).shared_changes == ["test_a.py"]
