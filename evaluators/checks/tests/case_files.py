"""Count as test files the documents and data that the runs show tests to be made from."""

import posixpath
import re
from dataclasses import replace

from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.results import TestRun


def with_case_files(evaluation: EvaluationInput, base: TestRun, head: TestRun) -> EvaluationInput:
    """Return the input with the changed files that hold cases among its `test_paths`.

    The regression run then has their base versions. If there are none, it is the same input.
    """
    files = evaluation.test_files
    paths = []
    for path in evaluation.change.paths:
        # As for any test file, the base decides. It may only have been collected.
        readers = base.case_files.get(path, head.case_files.get(path))
        if readers is None or files.is_test_file(path) or "\n" in path:
            continue
        # What the source reads for itself is a part of the source.
        if all(files.is_test_file(reader) for reader in readers):
            paths.append(path)
    paths += _removed_beside(paths, evaluation)
    if not paths:
        return evaluation
    patterns = ["/" + re.sub(r"([^\w/.-])", r"\\\1", path) for path in paths]
    test_paths = [*evaluation.settings.test_paths, *patterns]
    return replace(
        evaluation, settings=evaluation.settings.model_copy(update={"test_paths": test_paths})
    )


def _removed_beside(case_files: list[str], evaluation: EvaluationInput) -> list[str]:
    """Return the files that the change removes from among these. No run of the change read them."""
    kinds = {_folder_and_suffix(path) for path in case_files}
    removed = [path for path in evaluation.change.paths if path not in evaluation.tree]
    return [path for path in removed if _folder_and_suffix(path) in kinds]


def _folder_and_suffix(path: str) -> tuple[str, str]:
    return posixpath.dirname(path), posixpath.splitext(path)[1]
