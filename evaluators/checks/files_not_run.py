"""Name the changed files of code that no check is known to have built or run."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from proofmill.evaluators.check_context import CheckContext, CheckResult
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.runners.results import file_of
from proofmill.evaluators.testfiles import is_code
from proofmill.evaluators.verdict import Note
from proofmill.sandbox.git.tree import Tree

_KEY = "files not run"
_FILES_NAMED = 20
_RELATIVE_IMPORT = re.compile(
    r"""(?:from|import|require)[ (]{0,3}['"][.@~][^'"\n]{0,300}/([\w-]+)"""
)


def note_files_not_run(context: CheckContext) -> Iterator[CheckResult]:
    """Note the changed code in other languages than Python, whose lines `coverage` lists."""
    evaluation = context.input
    known: set[str] = set()
    passing: set[str] = set()
    for result in context.earlier:
        for run in result.test_runs:
            known.update(run.coverage, map(file_of, run.results))
            passing.update(map(file_of, run.with_outcome("passed")))
    imported = _imported_names(evaluation.tree, passing)

    paths = []
    for path in evaluation.change.paths:
        if path in known or path not in evaluation.tree or path.endswith(".py"):
            continue
        if posixpath.basename(path).partition(".")[0] in imported:
            continue
        is_script = "." not in path.rpartition("/")[2] and _starts_a_program(context, path)
        if (is_code(path) or is_script) and not evaluation.test_files.is_test_file(path):
            paths.append(path)
    if paths:
        text = f"Changed, and no test is known to have run: {join_truncated(paths, _FILES_NAMED)}"
        note = Note(code=Code.FILES_NOT_RUN, text=text, not_checked=True)
        yield CheckResult.only_notes(_KEY, [note])


def _imported_names(tree: Tree, test_files: Iterable[str]) -> set[str]:
    """Return the names of the project's files that these JavaScript tests import."""
    names: set[str] = set()
    for path in test_files:
        if is_code(path) and not path.endswith(".py"):
            names.update(_RELATIVE_IMPORT.findall(tree.text(path)))
    return names


def _starts_a_program(context: CheckContext, path: str) -> bool:
    return (context.input.tree.read(path) or b"").startswith(b"#!")
