"""Finds the run that a person names."""

from pathlib import Path

from proofmill.harness.branch_names import branch_name
from proofmill.harness.record.store import record_folders
from proofmill.tasks.errors import InputError


def find_run(git_common_dir: Path, name: str) -> Path:
    """Its record, by the run's name or by its branch's."""
    for folder in record_folders(git_common_dir):
        if name in (folder.name, branch_name(folder.name)):
            return folder
    raise no_such_run(name)


def no_such_run(name: str) -> InputError:
    return InputError(f"This repository has no run named {name!r}. `proofmill runs` lists them.")
