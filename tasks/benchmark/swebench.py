"""SWE-bench instances: read as they are published, and written from mined tasks."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from proofmill.tasks.benchmark.jsonl import JsonRow
from proofmill.tasks.benchmark.model import BenchTask, Checkout, NamedTests, TreeEdit
from proofmill.tasks.errors import quote
from proofmill.tasks.loading.conform import Reading
from proofmill.tasks.loading.document import from_data
from proofmill.tasks.settings.model import CALLER_ONLY_SETTINGS, Settings

PROOFMILL_FIELD = "proofmill"
"""What a mined instance holds beyond the format. Other readers pass over it."""
_REPO = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*/(?!\.+$)[A-Za-z0-9_.-]+")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")


def read_instances(rows: Sequence[JsonRow]) -> list[BenchTask]:
    """Each task's clone is still to be found, from its `origin`."""
    return [_instance(row) for row in rows]


def _instance(row: JsonRow) -> BenchTask:
    name, spec = _filled(row, "instance_id").strip(), _filled(row, "problem_statement")
    repo, commit = row.text("repo").strip(), row.text("base_commit").strip().lower()
    if not _REPO.fullmatch(repo):
        raise row.refusal(f"`repo` is {quote(repo)}. Write it as owner/name.")
    if not _COMMIT.fullmatch(commit):
        raise row.refusal(f"`base_commit` is {quote(commit)}. Give the commit's hash.")
    lists = _tests(row, "FAIL_TO_PASS"), _tests(row, "PASS_TO_PASS")
    tests, patch = NamedTests(*lists, _patch(row, "test_patch")), _patch(row, "patch")
    own = _own_field(row)
    origin = {"format": "swebench", "repo": repo, "base_commit": commit}
    origin |= {key: own[key] for key in ("commit", "project") if own.get(key)}
    return BenchTask(
        name=name,
        title=spec.strip().partition("\n")[0].strip()[:100],
        kind="swebench",
        spec=spec,
        start=Checkout(Path(), commit),
        grading=tests,
        solution=TreeEdit(patch=patch),
        settings=_settings(row, own.get("settings", {})),
        origin=origin,
        ungradable=why_ungradable(tests) if patch else "it has no reference solution to try here",
    )


def _filled(row: JsonRow, name: str) -> str:
    if not row.text(name).strip():
        raise row.refusal(f"`{name}` is empty. Fill it in, or remove the row.")
    return row.text(name)


def _patch(row: JsonRow, name: str) -> bytes:
    text = row.text(name)
    # git refuses a patch whose last line has lost its end.
    return (text if text.endswith("\n") or not text else f"{text}\n").encode()


def _tests(row: JsonRow, name: str) -> tuple[str, ...]:
    value = row.fields.get(name)
    if isinstance(value, str):
        try:
            value = json.loads(value) if value.strip() else []
        except (ValueError, RecursionError):
            value = None
    if not isinstance(value, list) or not all(isinstance(test, str) for test in value):
        raise row.refusal(
            f'`{name}` is missing or is no list of tests. Write it as ["tests/test_a.py::test_b"].'
        )
    return tuple(dict.fromkeys(value))


def _own_field(row: JsonRow) -> dict[str, Any]:
    own = row.fields.get(PROOFMILL_FIELD)
    if own is None:
        return {}
    if not isinstance(own, dict) or own.get("version") != 1:
        raise row.refusal(
            f"`{PROOFMILL_FIELD}` is no object with `version` 1. Upgrade, or remove it."
        )
    for key in ("commit", "project"):
        if not isinstance(own.get(key) or "", str):
            raise row.refusal(f"`{PROOFMILL_FIELD}.{key}` is not text. Correct it.")
    return own


def _settings(row: JsonRow, written: object) -> dict[str, Any]:
    reading = Reading()
    root = from_data(written or {}, f"{row.file}:{row.line}")
    settings = reading.validate(reading.data(root, Settings), Settings)
    if settings is None or reading.problems:
        raise row.refusal(f"in `{PROOFMILL_FIELD}.settings`, {reading.problems[0]}")
    for name in filter(settings.is_set, CALLER_ONLY_SETTINGS):
        raise row.refusal(
            f"a task may not set `{name}`. Remove it from `{PROOFMILL_FIELD}.settings`."
        )
    return settings.model_dump(mode="json", exclude_unset=True)


def as_instance(task: BenchTask) -> str:
    """One line. The lists are JSON in a string, which every version of the harness reads."""
    tests, origin = task.grading, task.origin
    if not isinstance(tests, NamedTests):
        raise ValueError("An instance is graded by named tests.")
    own = {key: origin[key] for key in ("commit", "project") if key in origin}
    instance = {
        "repo": origin["repo"],
        "instance_id": task.name,
        "base_commit": origin["base_commit"],
        "patch": task.solution.patch.decode(),
        "test_patch": tests.patch.decode(),
        "problem_statement": task.spec,
        "hints_text": "",
        "created_at": origin.get("date", ""),
        "version": task.settings.get("environment", {}).get("version", ""),
        "FAIL_TO_PASS": json.dumps(tests.fail_to_pass),
        "PASS_TO_PASS": json.dumps(tests.pass_to_pass),
        "environment_setup_commit": origin["base_commit"],
        PROOFMILL_FIELD: {"version": 1, **own, "settings": dict(task.settings)},
    }
    return json.dumps(instance) + "\n"


# SWE-bench took its test ids from logs. This finds the pytest tests that each one stands for.

_PYTEST_ID = re.compile(r"[^:\[\n]+\.\w+::.+", re.DOTALL)
# Words of a log that were taken for tests, such as `[100%]`.
_DEBRIS = re.compile(r"\[[\d %]*\]?")


def real_test_ids(listed: Iterable[str]) -> list[str]:
    return [test for test in listed if not _DEBRIS.fullmatch(test)]


def why_ungradable(tests: NamedTests) -> str | None:
    """What shows, before anything runs, that pytest cannot grade this."""
    if not real_test_ids(tests.fail_to_pass):
        return "it lists no test under FAIL_TO_PASS"
    for test in real_test_ids((*tests.fail_to_pass, *tests.pass_to_pass)):
        if not _PYTEST_ID.fullmatch(test):
            return f"{quote(test)} is no pytest id, and only pytest is run here"
    return None


def resolve_test_ids(listed: Iterable[str], ran: Iterable[str]) -> dict[str, list[str]]:
    """Each listed id with its tests: none if it is unknown, and several if it was cut short."""
    exact = dict.fromkeys(ran)
    spelt: dict[str, list[str]] = defaultdict(list)
    for test in exact:
        for spelling in set(_spellings(test)):
            spelt[spelling].append(test)
    return {test: [test] if test in exact else spelt[test] for test in real_test_ids(listed)}


def _spellings(test: str) -> Iterator[str]:
    """As the log parsers of the official harness write it."""
    words = test.replace("MouseButton.LEFT", "1").replace("MouseButton.RIGHT", "3").split()
    yield " ".join(test.split())
    yield words[0]
    if path := re.fullmatch(r"(.*?)\[(.*)\].*", words[0]):
        is_path = re.fullmatch(r"/(?!/)[^*]*", path[2])
        yield f"{path[1]}[{'/' + path[2].rpartition('/')[2] if is_path else path[2]}]"
