"""The `coverage` check: list the changed lines that nothing ran, and apply the minimum if set.

The minimum counts tests alone: they stay in the project, and their report is signed.

For other languages than Python, a note names the changed files that no test is known to have run.
"""

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

from proofmill.evaluators.check_context import CheckContext, CheckResult
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import join_truncated, pluralize
from proofmill.evaluators.runners.results import LineCoverage, TestRun, file_of
from proofmill.evaluators.testfiles import is_code
from proofmill.evaluators.verdict import COVERAGE, Finding, Note
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.parse_python import parse_python

# Missed statements that lie further apart than this many lines are listed separately.
_WIDEST_GAP = 10

_FILES_NOT_RUN_KEY = "files not run"
_FILES_NAMED = 20
_RELATIVE_IMPORT = re.compile(
    r"""(?:from|import|require)[ (]{0,3}['"][.@~][^'"\n]{0,300}/([\w-]+)"""
)


def check_coverage(context: CheckContext) -> Iterator[CheckResult]:
    """Combine the coverage of all test runs. It is a check only with `min_changed_coverage`."""
    coverage = _combine(context)
    unmeasured = sorted(context.input.changed_source.keys() - coverage.keys())

    notes = []
    for gap in _gaps(coverage_with_items(context)):
        text = f"{gap} changed, and no test ran it{_nor_items(context)}"
        notes.append(Note(code=Code.LINES_NOT_COVERED, text=text, not_checked=True))
    if unmeasured:
        text = f"Which lines the tests ran is not known for {join_truncated(unmeasured)}"
        notes.append(Note(code=Code.COVERAGE_UNKNOWN, text=text, not_checked=True))

    minimum = context.input.settings.min_changed_coverage
    if not minimum:
        yield CheckResult.only_notes(COVERAGE, notes)
        return

    total = sum(len(file.statements) for file in coverage.values())
    missed = sum(len(file.missed) for file in coverage.values())
    percent = 100.0
    if total:
        percent -= 100 * missed / total
    summary = f"tests ran {int(percent)}% of {pluralize(total, 'changed statement')}"
    if percent < minimum:
        finding = Finding(
            check=COVERAGE,
            code=Code.COVERAGE_TOO_LOW,
            message="Tests run too little of the change",
            expected=f"at least {minimum:g}% (min_changed_coverage)",
            observed=summary,
            detail=f"Not run: {join_truncated(_gaps(coverage), 40)}",
        )
        yield CheckResult.from_findings(COVERAGE, summary, [finding], notes=notes)
    elif unmeasured:
        summary = f"not measured for {join_truncated(unmeasured)}"
        yield CheckResult(
            key=COVERAGE, code=Code.COVERAGE_UNKNOWN, summary=summary, status="not_run", notes=notes
        )
    else:
        yield CheckResult.from_findings(COVERAGE, summary, notes=notes)


def _combine(context: CheckContext) -> dict[str, LineCoverage]:
    combined = TestRun()
    for result in context.earlier:
        for run in result.test_runs:
            combined.merge_coverage(run)
    return combined.coverage


def coverage_with_items(context: CheckContext) -> dict[str, LineCoverage]:
    """Return the coverage of the tests, in which a statement that an item ran is not missed."""
    coverage = _combine(context)
    for result in context.earlier:
        for path, lines in (result.lines_run or {}).items():
            if path in coverage and coverage[path].missed and lines:
                ran = lines | _first_lines(context.input.tree.text(path), lines)
                missed = coverage[path].missed - ran
                coverage[path] = LineCoverage(statements=coverage[path].statements, missed=missed)
    return coverage


def _first_lines(source: str, lines: set[int]) -> set[int]:
    """Return where the statements on these lines start. Python may report only a later line."""
    first_lines: set[int] = set()
    module = parse_python(source)
    if module is None:
        return first_lines
    for node in ast.walk(module):
        if isinstance(node, ast.If | ast.While):
            own_part: ast.expr | ast.stmt = node.test
        elif isinstance(node, ast.Match):
            own_part = node.subject
        elif isinstance(node, ast.stmt) and not hasattr(node, "body"):
            own_part = node
        else:
            continue
        if not lines.isdisjoint(range(node.lineno, (own_part.end_lineno or 0) + 1)):
            first_lines.add(node.lineno)
    return first_lines


def _nor_items(context: CheckContext) -> str:
    """Return the words that extend a note on the tests to the items that were recorded."""
    locked = context.policy.untrusted_plan
    if locked and locked.counts_as_evidence:
        return ", though an item of the plan may have"  # Those run later, and are not recorded.
    plan = context.input.plan
    if plan is None or all(result.lines_run is None for result in context.earlier):
        return ""
    if plan.has_hidden:
        return ", nor did a visible item"
    return ", nor did an item"


def _gaps(coverage: Mapping[str, LineCoverage]) -> list[str]:
    return [f"{path}:{span}" for path in sorted(coverage) for span in missed_spans(coverage[path])]


def missed_spans(coverage: LineCoverage) -> list[str]:
    """Return the runs of missed statements, such as `10-14`. A statement that ran ends one."""
    spans: list[list[int]] = []
    previous_was_missed = False
    for line in sorted(coverage.statements):
        if line in coverage.missed:
            if previous_was_missed and line - spans[-1][-1] <= _WIDEST_GAP:
                spans[-1].append(line)
            else:
                spans.append([line])
        previous_was_missed = line in coverage.missed
    return [_format_span(span) for span in spans]


def _format_span(lines: list[int]) -> str:
    if len(lines) == 1:
        return str(lines[0])
    return f"{lines[0]}-{lines[-1]}"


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
        yield CheckResult.only_notes(_FILES_NOT_RUN_KEY, [note])


def _imported_names(tree: Tree, test_files: Iterable[str]) -> set[str]:
    """Return the names of the project's files that these JavaScript tests import."""
    names: set[str] = set()
    for path in test_files:
        if is_code(path) and not path.endswith(".py"):
            names.update(_RELATIVE_IMPORT.findall(tree.text(path)))
    return names


def _starts_a_program(context: CheckContext, path: str) -> bool:
    return (context.input.tree.read(path) or b"").startswith(b"#!")
