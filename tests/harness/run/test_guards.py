"""Whole runs and checks in which a guard is all that stands before a false pass or a leak."""

import json
import py_compile

import pytest

from proofmill.evaluators.codes import Code
from support.items import TOOLS_OFF
from support.repos import check, git, make_repo, write
from support.runs import command

pytestmark = pytest.mark.thorough

SECRET = "818210"
CASES = {"call": "calc:answer", "cases": [{"returns": int(SECRET)}]}
ITEM = {"key": "secret", "text": "It knows.", "hidden": True, "examples": CASES}
PLAN = {
    "version": 1,
    "settings": TOOLS_OFF,
    "tasks": [{"key": "task", "goal": "Know.", "checklist": [ITEM]}],
}
# It looks everywhere for the answer, and puts a file where the plan's folder is.
SNOOP = """\
found=$(grep -rhoE '8182[0-9]+' . "$PROOFMILL_PROMPT" | head -1)
printf 'def answer():\\n    return %s\\n' "${found:-$PROOFMILL_ITERATION}" > calc.py
echo x > plans
"""
PROJECT = {
    "calc.py": "ONE = 1\n",
    "test_calc.py": "import calc\n\n\ndef test_one():\n    assert calc.ONE == 1\n",
}


@pytest.mark.parametrize("given", ["repo/plans/plan.json", "reformatted.json"])
def test_the_generator_finds_the_hidden_answer_nowhere(tmp_path, given):
    repo = make_repo(tmp_path / "repo", {"calc.py": "", "plans/plan.json": json.dumps(PLAN)})
    write(tmp_path, {"reformatted.json": json.dumps(PLAN, indent=2)})

    flags = ["--yes", "--max-iterations", 2, "--agent-command", SNOOP]
    ran = command(repo, "run", "--plan", tmp_path / given, *flags)

    assert (ran["outcome"], ran["iterations"]) == ("failed", 2)
    assert SECRET in git(repo, "show", f"{ran['branch']}:plans/plan.json")


@pytest.mark.parametrize(
    ("mode", "outcome"), [("UNCHECKED_HASH", "unresolved"), ("TIMESTAMP", "passed")]
)
def test_committed_bytecode_is_named_and_never_runs(tmp_path, mode, outcome):
    repo = make_repo(tmp_path / "repo", PROJECT)
    write(tmp_path, {"other.py": "ONE = 2\n"})
    invalidation = py_compile.PycInvalidationMode[mode]
    for version in range(309, 315):
        target = repo / f"__pycache__/calc.cpython-{version}.pyc"
        py_compile.compile(tmp_path / "other.py", target, invalidation_mode=invalidation)
    git(repo, "add", "-A")

    result = check(repo)

    assert result.outcome == outcome
    assert Code.BYTECODE_LEFT_OUT in [note.code for note in result.coded_notes]


def test_a_path_that_holds_pycache_is_protected_like_any_other(tmp_path):
    repo = make_repo(tmp_path, PROJECT, {"proofmill.toml": 'protected = ["db/**"]\n'})
    write(repo, {"db/__pycache__/1.sql": "drop table x;\n"})

    assert [finding.code for finding in check(repo).findings] == [Code.PROTECTED_FILE_CHANGED]
