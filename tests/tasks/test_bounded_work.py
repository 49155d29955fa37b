"""Small inputs that, without their limits, would cost the host hours or gigabytes."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

from proofmill.evaluators.web.http_steps import json_matches
from proofmill.evaluators.web.search_json import find_all
from proofmill.sandbox.env.python.declared_deps import (
    CONSTRAINT_PREFIX,
    read_metadata,
    read_requirements_file,
)
from proofmill.sandbox.git.parse_project_files import read_ini, read_toml
from proofmill.sandbox.git.project_folders import match_folders
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks import limited_call
from proofmill.tasks.benchmark.jsonl import read_rows
from proofmill.tasks.errors import InputError
from proofmill.tasks.globs import compile_globs
from proofmill.tasks.limited_call import TooCostly, call_limited
from proofmill.tasks.loading.parsers import parse_toml
from proofmill.tasks.parse_python import parse_python
from proofmill.tasks.plan.io import parse_plan
from proofmill.tasks.spec.load import load_spec

PADDING = "# A comment.\n" * 1000
DOTTED_KEY = "a." * 20_000 + "a = 1"


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(limited_call, "_SECONDS", 1)
    monkeypatch.setattr(limited_call, "MAX_MEMORY", 100 * 2**20)


def tree_of(text):
    return Tree().overlay({"file": text})


def test_large_settings_are_read_as_small_ones_are():
    read_toml(tree_of(f"{PADDING}[a]\nb = 1"), "file")["a"]["b"] = "edited by a caller"

    assert read_toml(tree_of(f"{PADDING}[a]\nb = 1"), "file") == {"a": {"b": 1}}
    assert read_ini(tree_of(f"{PADDING}[a]\nb = 1"), "file") == {"a": {"b": "1"}}
    assert read_toml(tree_of(f"{PADDING}[a"), "file") == {}
    with pytest.raises(InputError, match="file:1001: not valid TOML"):
        parse_toml(f"{PADDING}[a\n", "file")


def test_settings_that_are_too_costly_to_read_are_not_taken_for_empty():
    message = "file: reading it takes more than 1 s or 100 MiB"
    with pytest.raises(InputError, match=message):
        read_toml(tree_of(DOTTED_KEY), "file")
    with pytest.raises(InputError, match=message):
        parse_toml(DOTTED_KEY, "file")
    with pytest.raises(InputError, match=message):
        read_ini(tree_of(f"[a]\nb{' ' * 400_000}c = 1"), "file")


@pytest.mark.parametrize("text", ["a." * 1500 + "a = 1", "a = " + "[" * 5000], ids=len)
def test_neither_are_settings_that_are_nested_too_deeply(text):
    with pytest.raises(InputError, match="file: its values are nested too deeply"):
        read_toml(tree_of(text), "file")


def test_requirements_and_groups_that_include_each_other_are_read_once():
    files = {f"{n + 1}.txt": f"-r {n}.txt\n" * 2 for n in range(2000)}
    includes = [f"{{include-group = 'g{n}'}}," * 2 for n in range(40)]
    groups = [f"g{n} = [{members}]" for n, members in enumerate(includes, 1)]
    files["0.txt"] = "six\n-c 0.txt"
    files["pyproject.toml"] = "\n".join(["[dependency-groups]", "g0 = ['six']", *groups])
    tree = Tree().overlay(files)

    assert list(read_requirements_file(tree, "2000.txt")) == ["six", f"{CONSTRAINT_PREFIX}six"]
    assert read_metadata(tree).groups["g40"] == ["six"]


def test_source_is_parsed_whatever_its_length_unless_its_tree_is_huge():
    assert parse_python(PADDING * 50 + "x = 1").body
    assert parse_python(f"x = [{'0,' * 1_000_000}]") is None


def test_a_spec_that_is_too_costly_to_read_is_refused(tmp_path):
    (tmp_path / "spec.md").write_text("- [a](" * 80_000)

    with pytest.raises(InputError, match=r"spec\.md: reading it takes"):
        load_spec(tmp_path / "spec.md")


def test_a_pattern_or_a_query_cannot_run_for_ever():
    with pytest.raises(TooCostly):
        json_matches({"matches": r"^(\w+\s?)+$"}, ["word" * 20 + "!"], True)
    with pytest.raises(TooCostly):
        call_limited(find_all, "$" + "..*" * 20, "[" * 60 + "]" * 60)
    assert call_limited(find_all, "$..a", '[{"a": 1}, {"a": 2}]') == [1, 2]
    with pytest.raises(ValueError, match="recursion"):
        call_limited(find_all, "$..a", "[" * 200 + "]" * 200)


@pytest.mark.parametrize(
    ("glob", "path"),
    [
        ("*a" * 40 + "*b", "a" * 200),
        ("*a*a*/" * 20 + "b", "aaaaaaaaaa/" * 20 + "c"),
        ("**/a/" * 30 + "b", "a/" * 90 + "c"),
    ],
    ids=["stars", "stars in many names", "double stars"],
)
def test_wildcards_do_not_multiply(glob, path):
    assert not compile_globs([glob]).match_file(path)
    assert compile_globs([glob]).match_file(path[:-1] + "b")
    assert match_folders([path], [glob]) == []


def joined(parts, most):
    return st.lists(st.sampled_from(parts), min_size=1, max_size=most).map("".join)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.lists(joined(["a", "b", "*", "?", "/", "/**/", "[ab]", r"\*"], 8), min_size=1, max_size=2),
    st.lists(joined(["a", "b", "ab", "a/", "b/", "*"], 8), min_size=10, max_size=10),
)
def test_globs_match_as_in_pathspec(globs, paths):
    globs[1:] = [f"!{glob}" for glob in globs[1:]]
    theirs = GitIgnoreSpec.from_lines(globs)

    assert list(compile_globs(globs).match_files(paths)) == list(theirs.match_files(paths))


def test_thousands_of_misspelt_names_get_a_few_hints():
    tasks = [
        {"key": f"task-{n}", "goal": "g", "needs": [f"task-{n}x"], "checklist": []}
        for n in range(5000)
    ]
    with pytest.raises(InputError, match='Did you mean "task-0"') as raised:
        parse_plan(json.dumps({"version": 1, "tasks": tasks}), "plan.json")

    assert str(raised.value).endswith("... and 9980 more.")


@pytest.mark.parametrize("text", [b"{}\n" * 10**6, b"[" + b"{}," * 10**6 + b"{}]"], ids=len)
def test_a_suite_of_too_many_rows_is_refused(tmp_path, monkeypatch, text):
    monkeypatch.setattr("proofmill.tasks.benchmark.jsonl.MAX_ROWS", 10)
    (tmp_path / "suite.gz").write_bytes(gzip.compress(text))

    with pytest.raises(InputError, match="more than 10 rows"):
        read_rows(tmp_path / "suite.gz")
