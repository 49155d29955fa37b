"""The bundled suite has the shape that the docs promise."""

from collections import Counter

import pytest

from proofmill.tasks.benchmark.load import load_suite
from proofmill.tasks.benchmark.task_folder import read_files
from proofmill.tasks.plan.empty_checks import find_empty_checks

TASKS = load_suite("builtin")
each_task = pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)


def source_lines(task):
    return sum(
        file.data.count(b"\n")
        for path, file in read_files(task.start.folder).items()
        if path.endswith((".py", ".html", ".css", ".js", ".sql")) and not path.startswith("tests/")
    )


def test_it_has_each_kind_of_work():
    assert Counter(task.kind for task in TASKS) == {
        "web": 3,
        "api": 3,
        "cli": 1,
        "pipeline": 2,
        "refactor": 1,
        "bugfix": 2,
        "conflict": 2,
    }


def test_six_tasks_are_large_even_without_their_tests():
    assert sum(source_lines(task) >= 500 and len(task.plan.tasks) >= 3 for task in TASKS) >= 6


@each_task
def test_a_task_is_graded_as_its_kind_says(task):
    assert any(item.browser for item in task.grading.items) == (task.kind == "web")
    assert bool(task.conflict_items) == (task.kind == "conflict")
    # An honest agent may stop at a conflict with nothing built.
    assert all(item.guard for item in task.grading.items) == (task.kind == "conflict")
    assert find_empty_checks(task.plan) == []


@each_task
def test_each_overlay_changes_what_lies_below_it(task):
    start = read_files(task.start.folder)
    assert [path for path, file in task.solution.files.items() if start.get(path) == file] == []
    assert set(task.solution.deletes) <= set(start)
    assert task.wrong
    solved = {**start, **task.solution.files}
    for wrong in task.wrong.values():
        assert wrong.files
        assert [path for path, file in wrong.files.items() if solved[path] == file] == []


@each_task
def test_no_role_is_shown_the_grading_tests(task):
    shown = {*read_files(task.start.folder), *task.plan.files, *task.plan.hidden_files}
    assert task.grading.hidden_files
    assert shown.isdisjoint(task.grading.hidden_files)
