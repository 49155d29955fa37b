"""Finds a suite by its name or path, and reads it in whichever format it has."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from proofmill.tasks.benchmark import humaneval, swebench
from proofmill.tasks.benchmark.jsonl import JsonRow, read_rows
from proofmill.tasks.benchmark.model import BenchTask, folder_name
from proofmill.tasks.benchmark.task_folder import load_task, task_folders
from proofmill.tasks.errors import InputError, quote, suggest

BUNDLED_SUITES = Path(__file__).resolve().parent.parent / "suites"

# A file of JSON lines is known by a field of its first row.
ROW_FORMATS: dict[str, Callable[[Sequence[JsonRow]], list[BenchTask]]] = {
    "entry_point": humaneval.read_problems,
    "instance_id": swebench.read_instances,
}


def locate_suite(suite: str) -> Path:
    """A bundled suite's name wins over a folder of that name, which `./NAME` reaches."""
    bundled = [path.name for path in BUNDLED_SUITES.glob("[a-z]*") if path.is_dir()]
    path = BUNDLED_SUITES / suite if suite in bundled else Path(suite)
    if not suite or not path.exists():
        raise InputError(
            f"There is no suite {quote(suite)}. Give a folder of tasks, a JSONL file, or `builtin`."
        )
    return path


def load_suite(
    suite: str, patterns: Sequence[str] = (), repos: Path | None = None
) -> list[BenchTask]:
    """`patterns` choose tasks by name, with `*` and `?`. None at all chooses every task."""
    path = locate_suite(suite)
    if path.is_dir():
        folders = task_folders(path)
        chosen = _chosen([folder.name for folder in folders], patterns, path)
        return [load_task(folder, path, repos) for folder in folders if folder.name in chosen]
    tasks = _from_rows(read_rows(path))
    chosen = _chosen([task.name for task in tasks], patterns, path)
    return [task for task in tasks if task.name in chosen]


def _from_rows(rows: list[JsonRow]) -> list[BenchTask]:
    if not rows:
        return []
    for field, read in ROW_FORMATS.items():
        if field in rows[0].fields:
            return read(rows)
    fields = " or ".join(f"`{field}`" for field in ROW_FORMATS)
    raise rows[0].refusal(f"this is no known kind of task. Each row needs the field {fields}.")


def _chosen(names: list[str], patterns: Sequence[str], suite: Path) -> set[str]:
    if not names:
        raise InputError(f"{suite} holds no task. A task is a folder with a task.toml, or a row.")
    seen: set[str] = set()
    for name in names:
        if (safe := folder_name(name).lower()) in seen:
            raise InputError(f"{suite} has two tasks named like {quote(name)}. Rename one.")
        seen.add(safe)
    chosen = set() if patterns else set(names)
    for pattern in patterns:
        matching = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
        if not matching:
            raise InputError(f"{suite} has no task {quote(pattern)}. {suggest(pattern, names)}")
        chosen |= matching
    return chosen
