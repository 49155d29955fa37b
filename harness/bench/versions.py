"""Hashes that tell whether a stored trial is still about the same task."""

import hashlib
from dataclasses import astuple

from proofmill.tasks.benchmark.model import BenchTask, Checkout, TreeEdit
from proofmill.tasks.benchmark.task_folder import read_files
from proofmill.tasks.plan.model import Plan


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def task_version(task: BenchTask) -> str:
    """Of all that the roles get."""
    start = task.start
    if not isinstance(start, Checkout):
        source: object = _plain(TreeEdit(start))
    else:
        source = (start.commit or _plain(TreeEdit(read_files(start.folder))), start.project)
    plan = task.plan and task.plan.digest
    return digest(source, _plain(task.preparation), task.spec, plan, sorted(task.settings.items()))


def grading_version(task: BenchTask) -> str:
    grading = task.grading.digest if isinstance(task.grading, Plan) else astuple(task.grading)
    return digest(grading, task.conflict_items, _plain(task.solution))


def _plain(edit: TreeEdit) -> object:
    files = sorted((path, file.mode, file.data) for path, file in edit.files.items())
    return files, edit.deletes, edit.patch
