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
    # As for any test file, the base decides. It may only have been collected.
    readers = head.case_files | base.case_files
    # What the source reads for itself is a part of the source.
    cases = {path for path in readers if all(map(files.is_test_file, readers[path]))}
    # No run of the change can have read a file that it removes, so the files beside it tell.
    kinds = {_folder_and_suffix(path) for path in cases}
    paths = []
    for path in evaluation.change.paths:
        is_unread = path not in evaluation.tree and path not in readers
        is_case = path in cases or (is_unread and _folder_and_suffix(path) in kinds)
        if is_case and not files.is_test_file(path) and "\n" not in path:
            paths.append(path)
    if not paths:
        return evaluation
    patterns = ["/" + re.sub(r"([^\w/.-])", r"\\\1", path) for path in paths]
    test_paths = [*evaluation.settings.test_paths, *patterns]
    return replace(
        evaluation, settings=evaluation.settings.model_copy(update={"test_paths": test_paths})
    )


def _folder_and_suffix(path: str) -> tuple[str, str]:
    return posixpath.dirname(path), posixpath.splitext(path)[1]
