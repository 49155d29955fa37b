"""The tools with which the planner and the reviewers read a commit."""

import pytest

from proofmill.harness.models.protocol import ToolCall
from proofmill.harness.models.tools import run_call
from proofmill.harness.roles.read_tools import ReadTools, format_file_list
from proofmill.sandbox.git.tree import Tree

FILES = {
    "a.py": "one\nTwo\nthree\n",
    "pkg/b.py": "two\n",
    "pkg2/c.bin": "two\0",
    "long.txt": f"{'x' * 3000}\n" * 200,
}


def call(name, **arguments):
    tools = {tool.name: tool for tool in ReadTools(Tree().overlay(FILES)).tools()}
    return run_call(ToolCall("", name, arguments), tools).text


@pytest.mark.parametrize("folder", ["pkg", "./pkg/", "pkg/b.py"])
def test_list_matches_whole_folder_names(folder):
    assert call("list", folder=folder) == "pkg/b.py"


def test_view_shows_the_requested_lines():
    assert call("view", path="./a.py", start=2, lines=1) == "2\tTwo\n[The file has 3 lines.]"


def test_view_limits_lines_and_pages():
    page = call("view", path="long.txt")

    assert page.startswith(f"1\t{'x' * 2000}\n2\t")
    assert page.endswith("[The file has 200 lines.]")
    assert len(page) < 29_000


def test_view_refuses_binary_and_missing_files():
    assert call("view", path="pkg2/c.bin") == "pkg2/c.bin is not a text file."
    assert call("view", path="a.pyc") == "There is no file a.pyc. Similar names: a.py."


def test_search_ignores_case_and_binary_files():
    assert call("search", text="TWO") == "a.py:2: Two\npkg/b.py:1: two"
    assert call("search", text="x").endswith("[and more: narrow the search]")


def test_a_long_list_leaves_out_the_deepest_files():
    lines = format_file_list([*(f"a/b/{n}" for n in range(300)), "z"]).split("\n")

    assert lines[-2:] == ["z", "[and 1 more in deeper folders]"]
