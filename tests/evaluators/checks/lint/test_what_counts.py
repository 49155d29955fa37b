"""Which new mypy errors count, by how a project uses mypy."""

import pytest

from proofmill.evaluators.checks.lint.calls import LintCall
from proofmill.evaluators.checks.lint.linter import IssueContext, LintIssue, LintSettings, Scan
from proofmill.evaluators.checks.lint.mypy import Mypy
from proofmill.evaluators.checks.lint.usage import Usage
from proofmill.sandbox.git.tree import Tree


def issue(code, message=""):
    return LintIssue(file="depot/stock.py", line=1, code=code, message=message)


DYNAMIC = issue("attr-defined", '"Db" has no attribute "Model"')
MISSING = issue("attr-defined", 'Module "depot" has no attribute "take"')
WRONG_RETURN = issue("return-value")
REASSIGNED = issue("assignment")


@pytest.mark.parametrize(
    ("new", "old", "is_untouched", "counts_for"),
    [
        (DYNAMIC, [DYNAMIC], False, {Usage.USED}),
        (DYNAMIC, [DYNAMIC], True, set(Usage)),
        (DYNAMIC, [], False, set(Usage) - {Usage.NOT_IN_CI}),
        (MISSING, [DYNAMIC], False, set(Usage)),
        (MISSING, [MISSING], False, {Usage.USED}),
        (WRONG_RETURN, [], False, set(Usage)),
        (WRONG_RETURN, [WRONG_RETURN], True, set(Usage)),
        (REASSIGNED, [REASSIGNED], True, {Usage.USED}),
    ],
)
def test_a_new_error_in_source(new, old, is_untouched, counts_for):
    def counts(usage):
        context = IssueContext(
            old=Scan(issues=old),
            old_alike=old,
            settings=LintSettings(Tree(), (LintCall(),)),
            usage=usage,
            text="",
            line="",
            is_auxiliary=False,
            is_on_untouched_line=is_untouched,
            is_left_uninstalled=lambda module: False,
        )
        return not Mypy().excuses(new, context)

    assert set(filter(counts, Usage)) == counts_for
