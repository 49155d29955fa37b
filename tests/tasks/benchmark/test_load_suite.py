"""Suites are read as people keep them, and what is wrong with one is named."""

import gzip
import json
from dataclasses import replace

import pytest

from proofmill.tasks.benchmark.imported_answers import read_answers
from proofmill.tasks.benchmark.load import load_suite
from proofmill.tasks.benchmark.model import EXECUTABLE, LINK, NamedTests, TaskFile, TreeEdit
from proofmill.tasks.benchmark.task_folder import load_task, read_files, write_mined_task
from proofmill.tasks.errors import InputError
from support.suites import make_task, problem, write_rows

ROWS = [problem(1), problem(2) | {"prompt": 'def add(n):\n    """Caf\u00e9\u2028."""\n'}]
LINES = "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in ROWS)


@pytest.mark.parametrize(
    "saved",
    [
        LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        LINES.encode("utf-16"),
        gzip.compress(LINES.encode()),
        json.dumps(ROWS, indent=2).encode(),
    ],
    ids=["bom and crlf", "utf-16", "gzip", "array"],
)
def test_rows_as_people_save_them(tmp_path, saved):
    (tmp_path / "saved.jsonl").write_bytes(saved)
    clean = load_suite(str(write_rows(tmp_path / "clean.jsonl", ROWS)))
    assert [task.name for task in clean] == ["Add/1", "Add/2"]
    assert load_suite(str(tmp_path / "saved.jsonl")) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no task"),
        (LINES.encode() + b'{"task_id": ', ":3: not valid JSON"),
        (LINES.encode() + b'{"entry_point": "f"}', ":3: `prompt` is missing"),
        (LINES.encode() * 2, "two tasks named"),
        (b'{"question": "?"}', "no known kind of task"),
        (b"[" * 100_000, "too deep"),
        (gzip.compress(LINES.encode())[:-20], "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_rows(tmp_path, content, message):
    (tmp_path / "rows.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_suite(str(tmp_path / "rows.jsonl"))


def test_tasks_are_chosen_by_name_or_pattern(tmp_path):
    for name in ("web-a", "web-b", "cli", "_shared"):
        make_task(tmp_path / name)
    assert [t.name for t in load_suite(str(tmp_path))] == ["cli", "web-a", "web-b"]
    assert [t.name for t in load_suite(str(tmp_path), ["web-*"])] == ["web-a", "web-b"]
    with pytest.raises(InputError, match='Did you mean "cli"'):
        load_suite(str(tmp_path), ["clj"])


@pytest.mark.parametrize(
    ("files", "manifest", "message"),
    [
        ({}, 'repo = ".."', "the agent would get its solution"),
        ({}, 'repo = "nowhere"', "there is no folder"),
        ({}, 'delete = ["a"]', 'task.toml:3: delete: unknown key. Did you mean "deletes"'),
        ({}, "conflict = true", "does not agree with conflict_items"),
        ({}, 'conflict = true\nconflict_items = ["tow"]', 'no item "tow"'),
        ({}, 'settings.on_finish = "true"', "a task may not set this"),
        ({"solution/double.sh": None}, "", "no reference solution"),
        ({"grading.yaml": None}, "", "grading.yaml: there is no such"),
    ],
)
def test_bad_folders(tmp_path, files, manifest, message):
    with pytest.raises(InputError, match=message):
        load_task(make_task(tmp_path / "task", files, manifest))


def test_a_written_task_loads_the_same(tmp_path):
    files = {"bin/go": TaskFile(b"\xff\r\n", EXECUTABLE), "go": TaskFile(b"bin/go", LINK)}
    task = replace(
        load_task(make_task(tmp_path / "task")),
        plan=None,
        wrong={},
        title='A "title" \U0001f600\x7f',
        start=files,
        grading=NamedTests(("t.py::a[x y]",), (), b"a patch\r\n"),
        solution=TreeEdit(patch=b"another\n"),
        settings={"environment": {"version": "1.10"}},
        origin={"a.b": "c"},
    )
    loaded = load_task(write_mined_task(task, files, tmp_path / "suite"))
    assert replace(loaded, start=read_files(loaded.start.folder)) == task


def test_several_answers_to_a_task_are_its_repeats(tmp_path):
    tasks = load_suite(str(write_rows(tmp_path / "suite.jsonl", ROWS)))
    rows = [{"task_id": "Add/1", "completion": "    pass"}, {"task_id": "Add/1", "solution": "x"}]
    answers = read_answers(write_rows(tmp_path / "answers.jsonl", rows), tasks)
    texts = [edit.files["solution.py"].data.decode() for edit in answers["Add/1"]]
    assert texts == [ROWS[0]["prompt"] + "    pass\n", "x"]
    with pytest.raises(InputError, match="answers none of the tasks"):
        read_answers(tmp_path / "answers.jsonl", tasks[1:])
