"""Runs of the tests under the other variables that the project's CI gives them."""

from proofmill.evaluators.codes import Code
from support.repos import check, make_repo, statuses, write
from support.statements import one_step

SHOP = """\
import os


def double(n):
    if os.environ.get("SHOP_PURE"):
        return n + n
    return n * 2
"""
FILES = {
    "shop.py": SHOP,
    "test_shop.py": "import shop\n\n\ndef test_double():\n    assert shop.double(3) == 6\n",
    "proofmill.toml": "checks.mypy.enabled = false\nchecks.ruff.enabled = false\n",
}


def test_code_that_only_a_second_run_of_ci_reaches_is_judged(tmp_path):
    ci = one_step("pytest\nUNREAD=1 pytest\nSHOP_PURE=1 pytest")
    repo = make_repo(tmp_path / "repo", FILES, ci)
    # Dropping that run from CI is no way around it.
    write(repo, {"shop.py": SHOP.replace("n + n", "n + 1")} | one_step("pytest"))

    result = check(repo)

    (finding,) = result.findings
    assert (finding.code, finding.check) == (Code.TEST_BROKEN, "pytest-variant-1")
    assert finding.message.startswith("With SHOP_PURE=1: ")
    assert "SHOP_PURE=1" in finding.reproduce
    assert statuses(result)["pytest"] == "passed"
    assert "pytest-variant-2" not in statuses(result)
