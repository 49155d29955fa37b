"""Which new errors count, by how a project uses the linter."""

import pytest

from proofmill.evaluators.checks.lint.linter import IssueContext, LintIssue, LintSettings, Scan
from proofmill.evaluators.checks.lint.linter_usage import LinterUsage
from proofmill.evaluators.checks.lint.mypy_rules import Mypy
from proofmill.evaluators.checks.lint.ruff import Ruff
from proofmill.evaluators.checks.lint.stated_lint_calls import LintCall
from proofmill.sandbox.git.tree import Tree


def issue(code, message=""):
    return LintIssue(file="depot/stock.py", line=1, code=code, message=message)


DYNAMIC = issue("attr-defined", '"Db" has no attribute "Model"')
MISSING = issue("attr-defined", 'Module "depot" has no attribute "take"')
WRONG_RETURN = issue("return-value")
REASSIGNED = issue("assignment")
UNUSED_IMPORT = issue("F401")
BAD_FORMAT = issue("F507")


def usages_that_count(linter, new, old, *, is_untouched=False, is_auxiliary=False):
    def counts(usage):
        context = IssueContext(
            old=Scan(issues=old),
            old_alike=old,
            settings=LintSettings(Tree(), (LintCall(),)),
            usage=usage,
            text="",
            line="",
            is_auxiliary=is_auxiliary,
            is_on_untouched_line=is_untouched,
            is_left_uninstalled=lambda module: False,
        )
        return not linter.excuses(new, context)

    return set(filter(counts, LinterUsage))


@pytest.mark.parametrize(
    ("new", "old", "is_untouched", "counts_for"),
    [
        (DYNAMIC, [DYNAMIC], False, {LinterUsage.USED}),
        (DYNAMIC, [DYNAMIC], True, set(LinterUsage)),
        (DYNAMIC, [], False, set(LinterUsage) - {LinterUsage.NOT_IN_CI}),
        (MISSING, [DYNAMIC], False, set(LinterUsage)),
        (MISSING, [MISSING], False, {LinterUsage.USED}),
        (WRONG_RETURN, [], False, set(LinterUsage)),
        (WRONG_RETURN, [WRONG_RETURN], True, set(LinterUsage)),
        (REASSIGNED, [REASSIGNED], True, {LinterUsage.USED}),
    ],
)
def test_a_new_mypy_error_in_source(new, old, is_untouched, counts_for):
    assert usages_that_count(Mypy(), new, old, is_untouched=is_untouched) == counts_for


@pytest.mark.parametrize(
    ("new", "old", "is_auxiliary", "counts_for"),
    [
        (UNUSED_IMPORT, [UNUSED_IMPORT], False, {LinterUsage.USED, LinterUsage.UNUSED}),
        (UNUSED_IMPORT, [UNUSED_IMPORT], True, {LinterUsage.USED}),
        (UNUSED_IMPORT, [], True, set(LinterUsage) - {LinterUsage.NOT_IN_CI}),
        (BAD_FORMAT, [BAD_FORMAT], True, set(LinterUsage)),
    ],
)
def test_a_new_ruff_error(new, old, is_auxiliary, counts_for):
    assert usages_that_count(Ruff(), new, old, is_auxiliary=is_auxiliary) == counts_for
