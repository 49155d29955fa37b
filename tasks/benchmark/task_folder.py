"""Load and write a benchmark task as a folder. A suite is a folder of such folders.

A suite may come from a stranger, so loading it reads no file outside it.
"""

import json
import os
import re
from pathlib import Path

from proofmill.tasks.benchmark.model import (
    EXECUTABLE,
    LINK,
    REGULAR,
    BenchTask,
    NamedTests,
    TaskCheckout,
    TaskFile,
    TaskFiles,
    TreeEdit,
    folder_name,
)
from proofmill.tasks.benchmark.task_manifest import (
    MANIFEST,
    TaskManifest,
    format_manifest,
    load_grading_tests,
    load_manifest,
)
from proofmill.tasks.errors import InputError, quote, suggest
from proofmill.tasks.plan.io import load_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.text_files import read_text

_MAX_FOLDER_BYTES = 2**30
_IGNORED_NAMES = {
    ".git",
    ".venv",
    "node_modules",
    ".DS_Store",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
}


def task_folders(suite: Path) -> list[Path]:
    """Return the suite's tasks, or the folder itself if it is a task.

    Names that start with `_` or `.` are never tasks.
    """
    if _is_task(suite):
        return [suite.resolve()]
    folders = sorted(path.parent for path in suite.glob(f"*/{MANIFEST}"))
    return [folder for folder in folders if not folder.name.startswith(("_", "."))]


def load_task(folder: Path, suite: Path | None = None, repos: Path | None = None) -> BenchTask:
    """Load one task. `repos` is a folder outside the suite from which the task may start."""
    suite = (suite or folder).resolve()
    _check_links(folder, suite)
    manifest = load_manifest(folder / MANIFEST)
    start = _find_start(folder, manifest, suite, repos)
    plan = None
    if (folder / "plan.yaml").exists():
        plan = load_plan(folder / "plan.yaml")
    _check_conflict_items(folder, manifest, plan)
    solution = _read_edit(folder / "solution", tuple(manifest.deletes))
    if solution == TreeEdit() and not manifest.conflict:
        raise InputError(f"{folder} has no reference solution. Add solution/ or solution.patch.")
    settings = {}
    if manifest.settings:
        settings = manifest.settings.model_dump(mode="json", exclude_unset=True)
    return BenchTask(
        name=folder.name,
        title=manifest.title,
        kind=manifest.kind,
        spec=read_text(folder / "spec.md", "spec"),
        start=start,
        grading=_read_grading(folder),
        solution=solution,
        plan=plan,
        preparation=_read_edit(folder / "patch"),
        wrong=_read_wrong_solutions(folder / "wrong"),
        conflict_items=tuple(manifest.conflict_items),
        settings=settings,
        origin=manifest.origin,
    )


def _is_task(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def _is_in_suite(path: Path, suite: Path) -> bool:
    """Return whether the path, with its links followed, belongs to the suite."""
    folders = [suite]
    if _is_task(suite):
        # A task that is named alone still has the shared projects next to it.
        folders += suite.parent.glob("_*")
    return any(path.resolve().is_relative_to(folder) for folder in folders)


def _check_links(task: Path, suite: Path) -> None:
    """Refuse links that lead out of the suite. Those further down are never followed."""
    for path in (task, *task.iterdir(), *task.glob("wrong/*")):
        if not _is_in_suite(path, suite):
            raise InputError(f"{path} is a link that leads out of the suite. Put a copy there.")


def _find_start(
    task: Path, manifest: TaskManifest, suite: Path, repos: Path | None
) -> TaskCheckout:
    """Return the files that the task starts from, if it is allowed to read them."""
    name = task / MANIFEST
    repo = (task / manifest.repo).resolve()
    if not repo.is_dir():
        raise InputError(f"{name}: there is no folder {repo}. Correct `repo`.")
    if manifest.commit is None and task.resolve().is_relative_to(repo):
        raise InputError(
            f"{name}: {repo} holds the task itself, so the agent would get its solution. "
            "Name another folder as `repo`, or a `commit`."
        )
    is_allowed_by_caller = repos is not None and repo.is_relative_to(repos.resolve())
    if not is_allowed_by_caller and not _is_in_suite(repo, suite):
        raise InputError(f"{name}: {repo} is outside the suite. To allow it, pass --repos {repo}")
    if manifest.commit is None:
        return TaskCheckout(repo)

    if not re.fullmatch(r"[0-9a-f]{7,64}", manifest.commit):
        raise InputError(f"{name}: a branch or tag name can move. Give `commit` as a hash.")
    git_folder = repo / ".git"
    if is_allowed_by_caller:
        is_repository = git_folder.exists()
    else:
        # A `.git` file or link could point at any repository of this machine.
        is_repository = git_folder.is_dir() and _is_in_suite(git_folder, suite)
    if not is_repository:
        raise InputError(f"{name}: with `commit`, {repo} must be the top of a git repository.")
    return TaskCheckout(repo, manifest.commit, withheld=_folders_with_answers(repo, task, suite))


def _folders_with_answers(repo: Path, task: Path, suite: Path) -> tuple[str, ...]:
    """Return the suite's and the task's folder in the repository, if they are committed in it."""
    if _is_task(suite):
        suite = suite.parent
    inside = [folder for folder in (suite, task.resolve()) if repo in folder.parents]
    return tuple(f"{folder.relative_to(repo).as_posix()}/" for folder in inside)


def _check_conflict_items(folder: Path, manifest: TaskManifest, plan: Plan | None) -> None:
    keys = [item.key for item in plan.items] if plan else []
    for key in manifest.conflict_items:
        if key not in keys:
            fix = suggest(key, keys, "Add a plan.yaml.")
            raise InputError(f"{folder / MANIFEST}: the plan has no item {quote(key)}. {fix}")


def _read_grading(folder: Path) -> Plan | NamedTests:
    if not (folder / "grading.json").exists():
        return load_plan(folder / "grading.yaml")
    if (folder / "grading.yaml").exists():
        raise InputError(f"{folder} has both grading.yaml and grading.json. Keep one.")
    tests = load_grading_tests(folder / "grading.json")
    patch = _read_edit(folder / "tests").patch
    return NamedTests(tuple(tests.fail_to_pass), tuple(tests.pass_to_pass), patch)


def _read_wrong_solutions(folder: Path) -> dict[str, TreeEdit]:
    names = {
        path.name.removesuffix(".patch")
        for path in folder.glob("[!.]*")
        if path.is_dir() or path.suffix == ".patch"
    }
    return {name: _read_edit(folder / name) for name in sorted(names)}


def _read_edit(overlay: Path, deletes: tuple[str, ...] = ()) -> TreeEdit:
    """Read an edit from a folder of files and the `.patch` file of the same name, if they exist."""
    patch_file = overlay.with_name(f"{overlay.name}.patch")
    patch = patch_file.read_bytes() if patch_file.is_file() else b""
    return TreeEdit(read_files(overlay), deletes, patch)


def read_files(folder: Path) -> TaskFiles:
    """Read all files in a folder, which is empty if it is absent. Links are kept, not followed."""
    files: dict[str, TaskFile] = {}
    size = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _IGNORED_NAMES]
        for name in folders + names:
            path = Path(parent, name)
            if name in _IGNORED_NAMES or not (path.is_symlink() or path.is_file()):
                continue
            size += path.lstat().st_size
            if size > _MAX_FOLDER_BYTES:
                raise InputError(f"{folder} holds more than 1 GiB. Keep a task smaller than that.")
            files[path.relative_to(folder).as_posix()] = _read_file(path)
    return dict(sorted(files.items()))


def _read_file(path: Path) -> TaskFile:
    try:
        if path.is_symlink():
            return TaskFile(os.fsencode(path.readlink()), LINK)
        if path.stat().st_mode & 0o100:
            return TaskFile(path.read_bytes(), EXECUTABLE)
        return TaskFile(path.read_bytes(), REGULAR)
    except OSError as error:
        message = f"{path}: cannot be read ({error.strerror}). Check its permissions."
        raise InputError(message) from None


def write_mined_task(task: BenchTask, start: TaskFiles, suite: Path) -> Path:
    """Create the folder of a task that has named tests, a patch as its solution, and no plan."""
    tests = task.grading
    assert isinstance(tests, NamedTests), "a mined task is graded by named tests"
    folder = suite / folder_name(task.name)
    (folder / "repo").mkdir(parents=True)
    write_files(folder / "repo", start)
    (folder / "spec.md").write_text(task.spec, "utf-8")
    grading = {"version": 1, "FAIL_TO_PASS": tests.fail_to_pass, "PASS_TO_PASS": tests.pass_to_pass}
    (folder / "grading.json").write_text(json.dumps(grading, indent=1) + "\n")
    (folder / "tests.patch").write_bytes(tests.patch)
    (folder / "solution.patch").write_bytes(task.solution.patch)

    manifest: dict[str, object] = {"version": 1, "title": task.title, "kind": task.kind}
    if task.settings:
        manifest["settings"] = dict(task.settings)
    manifest["origin"] = dict(task.origin)
    # The manifest comes last, so that a folder that was cut short is never read as a task.
    (folder / MANIFEST).write_text(format_manifest(manifest), "utf-8")
    return folder


def write_files(folder: Path, files: TaskFiles) -> None:
    """Write files below a folder. Refuses a name that leads out of it."""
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
