"""A folder's files, in and out of memory."""

import json
import os
import re
from pathlib import Path
from typing import Literal

from pydantic import Field

from proofmill.tasks.benchmark.model import (
    EXECUTABLE,
    LINK,
    REGULAR,
    BenchTask,
    Checkout,
    NamedTests,
    TaskFile,
    TaskFiles,
    TreeEdit,
    folder_name,
)
from proofmill.tasks.errors import InputError, Problem, quote, suggest
from proofmill.tasks.loading.conform import conform
from proofmill.tasks.loading.document import error_at, report
from proofmill.tasks.loading.input_model import InputModel
from proofmill.tasks.loading.parsers import read_json, read_toml
from proofmill.tasks.plan.io import dump_plan, load_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import CALLER_ONLY_SETTINGS, Settings
from proofmill.tasks.text_files import read_text

MAX_BYTES = 2**30
_LEFT_BY_TOOLS = {
    *(".git", ".venv", "node_modules", ".DS_Store"),
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"),
}


def read_files(folder: Path) -> TaskFiles:
    """Links are kept as links, and never followed. A folder that is absent is empty."""
    found: dict[str, TaskFile] = {}
    size = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _LEFT_BY_TOOLS]
        for path in (Path(parent, name) for name in (*folders, *names)):
            if path.name in _LEFT_BY_TOOLS or not (path.is_symlink() or path.is_file()):
                continue
            if (size := size + path.lstat().st_size) > MAX_BYTES:
                raise InputError(f"{folder} holds more than 1 GiB. Keep a task smaller than that.")
            found[path.relative_to(folder).as_posix()] = _read(path)
    return dict(sorted(found.items()))


def _read(path: Path) -> TaskFile:
    try:
        if path.is_symlink():
            return TaskFile(os.fsencode(path.readlink()), LINK)
        return TaskFile(path.read_bytes(), EXECUTABLE if path.stat().st_mode & 0o100 else REGULAR)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check its rights.") from None


def write_files(folder: Path, files: TaskFiles) -> None:
    # Links come last, so that no file is written through one.
    for name, file in sorted(files.items(), key=lambda entry: entry[1].mode == LINK):
        path = folder / name
        if not path.parent.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{name!r} leads out of the task's folder. Remove it.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if file.mode == LINK:
            path.symlink_to(os.fsdecode(file.data))
        else:
            path.write_bytes(file.data)
            path.chmod(0o755 if file.mode == EXECUTABLE else 0o644)


# `task.toml` and `grading.json`, the two files of a task folder that have a form of their own.

MANIFEST = "task.toml"


class TaskManifest(InputModel):
    version: Literal[1]
    title: str
    kind: str = "task"
    repo: str = "repo"
    commit: str | None = None
    deletes: list[str] = []
    conflict: bool = False
    conflict_items: list[str] = []
    settings: Settings | None = None
    origin: dict[str, str] = {}


class TestLists(InputModel):
    version: Literal[1]
    fail_to_pass: list[str] = Field(alias="FAIL_TO_PASS", min_length=1)
    pass_to_pass: list[str] = Field([], alias="PASS_TO_PASS")


def load_manifest(path: Path) -> TaskManifest:
    root = read_toml(read_text(path, "task"), str(path))
    manifest = conform(root, TaskManifest, str(path))
    problems = [
        Problem(("settings", name), "a task may not set this. Remove it.")
        for name in CALLER_ONLY_SETTINGS
        if manifest.settings and manifest.settings.is_set(name)
    ]
    if manifest.conflict != bool(manifest.conflict_items):
        fix = "Give both `conflict = true` and `conflict_items`, the keys of the items at fault."
        problems.append(Problem(("conflict",), f"does not agree with conflict_items. {fix}"))
    if problems:
        raise report(problems, root, str(path))
    return manifest


def load_test_lists(path: Path) -> TestLists:
    try:
        root = read_json(read_text(path, "grading"), str(path))
    except json.JSONDecodeError as error:
        raise error_at(str(path), error.lineno, f"not valid JSON: {error.msg}.") from None
    return conform(root, TestLists, str(path))


def as_toml(table: dict[str, object]) -> str:
    return "".join(f"{key} = {_toml_value(value)}\n" for key, value in table.items())


def _toml_value(value: object) -> str:
    if isinstance(value, dict):
        entries = [
            f"{_toml_value(k)} = {_toml_value(v)}" for k, v in value.items() if v is not None
        ]
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


# A suite may be a stranger's, so it reads no file of this machine but its own.


def own_folders(suite: Path) -> list[Path]:
    """A task that is named alone still has the shared projects beside it."""
    suite = suite.resolve()
    network_of = suite.parent.glob("_*") if (suite / MANIFEST).is_file() else ()
    return [suite, *network_of]


def _is_inside(path: Path, folders: list[Path]) -> bool:
    return any(map(path.resolve().is_relative_to, folders))


def check_links(task: Path, own: list[Path]) -> None:
    """Links further down are kept as links, and never followed."""
    for path in (task, *task.iterdir(), *task.glob("wrong/*")):
        if not _is_inside(path, own):
            raise InputError(f"{path} is a link that leads out of the suite. Put a copy there.")


def start_of(task: Path, manifest: TaskManifest, own: list[Path], repos: Path | None) -> Checkout:
    repo, commit, source = (task / manifest.repo).resolve(), manifest.commit, task / MANIFEST
    if not repo.is_dir():
        raise InputError(f"{source}: there is no folder {repo}. Correct `repo`.")
    if commit is None and task.resolve().is_relative_to(repo):
        raise InputError(
            f"{source}: {repo} holds the task itself, so the agent would get its solution. "
            "Name another folder as `repo`, or a `commit`."
        )
    is_allowed = repos is not None and _is_inside(repo, [repos.resolve()])
    if not is_allowed and not _is_inside(repo, own):
        raise InputError(f"{source}: {repo} is outside the suite. To allow it, pass --repos {repo}")
    if commit is None:
        return Checkout(repo)
    if not re.fullmatch(r"[0-9a-f]{7,64}", commit):
        raise InputError(f"{source}: a name can move. Give `commit` as a hash.")
    dot_git = repo / ".git"
    if not (dot_git.exists() if is_allowed else dot_git.is_dir() and _is_inside(dot_git, own)):
        raise InputError(f"{source}: with `commit`, {repo} must be the top of a git repository.")
    suite = own[0].parent if (own[0] / MANIFEST).is_file() else own[0]
    # Where the suite is committed in the project, the commit holds the answers.
    held = [path for path in (suite, task.resolve()) if repo in path.parents]
    return Checkout(
        repo, commit, withheld=tuple(f"{p.relative_to(repo).as_posix()}/" for p in held)
    )


# A task as a folder, and a suite as a folder of them.


def task_folders(suite: Path) -> list[Path]:
    """The folder itself, if it is a task. Names that start with `_` or `.` are never tasks."""
    if (suite / MANIFEST).is_file():
        return [suite.resolve()]
    found = sorted(path.parent for path in suite.glob(f"*/{MANIFEST}"))
    return [folder for folder in found if not folder.name.startswith(("_", "."))]


def load_task(folder: Path, suite: Path | None = None, repos: Path | None = None) -> BenchTask:
    """`repos` is a folder outside the suite from which the caller lets a task start."""
    own = own_folders(suite or folder)
    check_links(folder, own)
    manifest = load_manifest(folder / MANIFEST)
    start = start_of(folder, manifest, own, repos)
    plan = load_plan(folder / "plan.yaml") if (folder / "plan.yaml").exists() else None
    keys = [item.key for item in plan.items] if plan else []
    for key in manifest.conflict_items:
        if key not in keys:
            fix = suggest(key, keys, "Add a plan.yaml.")
            raise InputError(f"{folder / MANIFEST}: the plan has no item {quote(key)}. {fix}")
    solution = _edit(folder / "solution", tuple(manifest.deletes))
    if solution == TreeEdit() and not manifest.conflict:
        raise InputError(f"{folder} has no reference solution. Add solution/ or solution.patch.")
    wrong = {
        path.name.removesuffix(".patch")
        for path in (folder / "wrong").glob("[!.]*")
        if path.is_dir() or path.suffix == ".patch"
    }
    settings = manifest.settings
    return BenchTask(
        name=folder.name,
        title=manifest.title,
        kind=manifest.kind,
        spec=read_text(folder / "spec.md", "spec"),
        start=start,
        grading=_grading(folder),
        solution=solution,
        plan=plan,
        preparation=_edit(folder / "patch"),
        wrong={name: _edit(folder / "wrong" / name) for name in sorted(wrong)},
        conflict_items=tuple(manifest.conflict_items),
        settings=settings.model_dump(mode="json", exclude_unset=True) if settings else {},
        origin=manifest.origin,
    )


def _grading(folder: Path) -> Plan | NamedTests:
    if not (folder / "grading.json").exists():
        return load_plan(folder / "grading.yaml")
    if (folder / "grading.yaml").exists():
        raise InputError(f"{folder} has both grading.yaml and grading.json. Keep one.")
    lists = load_test_lists(folder / "grading.json")
    patch = _edit(folder / "tests").patch
    return NamedTests(tuple(lists.fail_to_pass), tuple(lists.pass_to_pass), patch)


def _patch_file(overlay: Path) -> Path:
    return overlay.with_name(f"{overlay.name}.patch")


def _edit(overlay: Path, deletes: tuple[str, ...] = ()) -> TreeEdit:
    patch = _patch_file(overlay)
    return TreeEdit(read_files(overlay), deletes, patch.read_bytes() if patch.is_file() else b"")


def write_task(task: BenchTask, suite: Path) -> Path:
    """Makes the task's folder in `suite`, such that `load_task` gives it back."""
    folder = suite / folder_name(task.name)
    if not isinstance(task.grading, Plan | NamedTests):
        raise ValueError("A task folder holds its grading as a plan or as named tests.")
    if any(edit.deletes for edit in (task.preparation, *task.wrong.values())):
        raise ValueError("In a task folder, only the solution deletes without a patch.")
    folder.mkdir(parents=True)
    (folder / "spec.md").write_text(task.spec, "utf-8")
    if task.plan:
        (folder / "plan.yaml").write_text(dump_plan(task.plan), "utf-8")
    if not isinstance(task.start, Checkout):
        (folder / "repo").mkdir()
        write_files(folder / "repo", task.start)
    _write_grading(folder, task.grading)
    wrong = {f"wrong/{folder_name(name)}": edit for name, edit in task.wrong.items()}
    for name, edit in {"solution": task.solution, "patch": task.preparation, **wrong}.items():
        _write_edit(folder / name, edit)
    # Last, since a folder without it is no task: one that was cut short is never read.
    (folder / MANIFEST).write_text(as_toml(_manifest(task, folder)), "utf-8")
    return folder


def _write_grading(folder: Path, grading: Plan | NamedTests) -> None:
    if isinstance(grading, Plan):
        (folder / "grading.yaml").write_text(dump_plan(grading), "utf-8")
        return
    lists = {"FAIL_TO_PASS": grading.fail_to_pass, "PASS_TO_PASS": grading.pass_to_pass}
    (folder / "grading.json").write_text(json.dumps({"version": 1, **lists}, indent=1) + "\n")
    _write_edit(folder / "tests", TreeEdit(patch=grading.patch))


def _write_edit(overlay: Path, edit: TreeEdit) -> None:
    write_files(overlay, edit.files)
    if edit.patch:
        overlay.parent.mkdir(exist_ok=True)
        _patch_file(overlay).write_bytes(edit.patch)


def _manifest(task: BenchTask, folder: Path) -> dict[str, object]:
    checkout = task.start if isinstance(task.start, Checkout) else None
    optional = {
        "repo": checkout and os.path.relpath(checkout.folder.resolve(), folder.resolve()),
        "commit": checkout and checkout.commit,
        "deletes": task.solution.deletes,
        "conflict": bool(task.conflict_items),
        "conflict_items": task.conflict_items,
        "settings": dict(task.settings),
        "origin": dict(task.origin),
    }
    stated = {key: value for key, value in optional.items() if value}
    return {"version": 1, "title": task.title, "kind": task.kind, **stated}
