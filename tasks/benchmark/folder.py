"""A task as a folder, and a suite as a folder of them."""

import json
import os
from pathlib import Path

from proofmill.tasks.benchmark.confinement import check_links, own_folders, start_of
from proofmill.tasks.benchmark.files import read_files, write_files
from proofmill.tasks.benchmark.manifest import MANIFEST, as_toml, load_manifest, load_test_lists
from proofmill.tasks.benchmark.task import BenchTask, Checkout, Edit, NamedTests, folder_name
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan import Plan
from proofmill.tasks.plan_file import dump_plan, load_plan
from proofmill.tasks.problem import quote, suggest
from proofmill.tasks.text import read_text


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
    if solution == Edit() and not manifest.conflict:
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


def _edit(overlay: Path, deletes: tuple[str, ...] = ()) -> Edit:
    patch = _patch_file(overlay)
    return Edit(read_files(overlay), deletes, patch.read_bytes() if patch.is_file() else b"")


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
    _write_edit(folder / "tests", Edit(patch=grading.patch))


def _write_edit(overlay: Path, edit: Edit) -> None:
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
