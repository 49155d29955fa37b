"""The changed lines that no test ran."""

from collections.abc import Iterable, Iterator

from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.runners.results import TestRun
from proofmill.evaluators.text import join_truncated, pluralize
from proofmill.evaluators.verdict import Finding

KEY = "coverage"


def check_coverage(subject: EvaluationInput, ledger: Ledger) -> None:
    whole = TestRun()
    for run in ledger.test_runs:
        whole.add_coverage(run)
    changed, missed = whole.changed_lines, whole.missed_lines
    gaps = [
        f"{path}:{span}" for path in sorted(missed) for span in _spans(missed[path], changed[path])
    ]
    ledger.not_checked += [f"{gap} changed, and no test ran it" for gap in gaps]
    unmeasured = sorted(subject.changed_source.keys() - changed.keys())
    if unmeasured:
        ledger.not_checked.append(
            f"Which lines the tests ran is not known for {join_truncated(unmeasured)}"
        )

    least = subject.settings.min_changed_coverage
    if not least:
        return
    total = sum(map(len, changed.values()))
    percent = 100 - 100 * sum(map(len, missed.values())) / total if total else 100
    summary = f"tests ran {int(percent)}% of {pluralize(total, 'changed statement')}"
    if percent < least:
        finding = Finding(
            check=KEY,
            message="Tests run too little of the change",
            expected=f"at least {least:g}% (min_changed_coverage)",
            observed=summary,
            detail=f"Not run: {join_truncated(gaps, 40)}",
        )
        ledger.record(KEY, summary, [finding])
    elif unmeasured:
        ledger.record(KEY, f"not measured for {join_truncated(unmeasured)}", status="not_run")
    else:
        ledger.record(KEY, summary)


def _spans(missed: set[int], statements: Iterable[int]) -> Iterator[str]:
    """Runs of missed statements, as `10-14`. A statement that ran, or a wide gap, ends one."""
    span: list[int] = []
    for line in [*sorted(statements), 0]:
        if span and (line not in missed or line - span[-1] > 10):
            yield f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0])
            span = []
        if line in missed:
            span.append(line)
