"""Which of a tool's issues are new."""

import pytest

from proofmill.evaluators.checks.lint.comparison import new_issues
from proofmill.evaluators.checks.lint.linter import LintIssue
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_repository import open_repository
from support.repos import make_repo, write

BASE = "bad()\none = 1\ntwo = 2\n"


def issue(place, message="it is bad"):
    file, line = place.split(":")
    return LintIssue(file=file, line=int(line), code="X1", message=message)


@pytest.mark.parametrize(
    ("files", "found", "new"),
    [
        pytest.param({"a.py": f"\n\n{BASE}"}, ["a.py:3"], [], id="shifted"),
        pytest.param({"a.py": None, "b.py": BASE}, ["b.py:1"], [], id="renamed"),
        pytest.param({"a.py": ["bad()", "bad(1)"]}, ["a.py:1"], [], id="edited"),
        pytest.param({"a.py": ["bad()\n", ""], "b.py": "bad( )\n"}, ["b.py:1"], [], id="moved"),
        pytest.param({"a.py": f"{BASE}bad()\n"}, ["a.py:1", "a.py:4"], ["a.py:4"], id="copied"),
        pytest.param({"a.py": "one = 1\ntwo = 2\nworse()\n"}, ["a.py:3"], ["a.py:3"], id="traded"),
    ],
)
def test_an_old_issue_excuses_itself_and_no_other(tmp_path, files, found, new):
    repo = make_repo(tmp_path, {"a.py": BASE})
    write(repo, files)

    with open_repository(repo) as repository:
        change = Change(repository, repository.merge_base(None), repository.snapshot())
        issues = new_issues(change, [issue("a.py:1")], list(map(issue, found)))

    assert issues == list(map(issue, new))
