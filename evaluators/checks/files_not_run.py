"""Name the changed files of code that no check is known to have built or run."""

from collections.abc import Iterator

from proofmill.evaluators.check_context import CheckContext, CheckResult
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.runners.results import file_of
from proofmill.evaluators.testfiles import is_code
from proofmill.evaluators.verdict import Note

_KEY = "files not run"
_FILES_NAMED = 20


def note_files_not_run(context: CheckContext) -> Iterator[CheckResult]:
    """Note the changed code in other languages than Python, whose lines `coverage` lists."""
    evaluation = context.input
    known: set[str] = set()
    for result in context.earlier:
        for run in result.test_runs:
            known.update(run.coverage, map(file_of, run.results))

    paths = []
    for path in evaluation.change.paths:
        if path in known or path not in evaluation.tree or path.endswith(".py"):
            continue
        is_script = "." not in path.rpartition("/")[2] and _starts_a_program(context, path)
        if (is_code(path) or is_script) and not evaluation.test_files.is_test_file(path):
            paths.append(path)
    if paths:
        text = f"Changed, and no test is known to have run: {join_truncated(paths, _FILES_NAMED)}"
        note = Note(code=Code.FILES_NOT_RUN, text=text, not_checked=True)
        yield CheckResult.only_notes(_KEY, [note])


def _starts_a_program(context: CheckContext, path: str) -> bool:
    return (context.input.tree.read(path) or b"").startswith(b"#!")
