"""When the approval label counts, and what it covers. Nothing here is evaluated."""

import pytest

from proofmill.evaluators.checks.integrity import assess_integrity
from proofmill.evaluators.codes import Code
from proofmill.evaluators.inputs import Approval
from proofmill.evaluators.verdict import integrity_finding
from proofmill.harness.ci.fix import with_fix_applied
from proofmill.tasks.plan.model import Plan
from support.github_api import person
from support.pulls import LABEL, OUTGROWS
from support.repos import git, write

WEAKER = {"tests/test_calc.py": ["== 2", "> 0"]}


@pytest.fixture
def pull(open_pull):
    return open_pull(fork=True).push(OUTGROWS)


@pytest.fixture
def approval(pull, read_change):
    return lambda: next(iter(read_change(pull.job()).labels), None)


def is_void(found, reason):
    return (
        found.by is None and found.note.code == Code.APPROVAL_INVALID and reason in found.note.text
    )


def test_the_label_counts_in_the_run_that_it_starts_beyond_the_first_page(pull, approval):
    for _ in range(120):
        pull.log("renamed", "author")
    pull.label()
    assert approval().note.text == f"maia gave the label accept-test-changes at {pull.head[:10]}"


def test_each_kind_has_a_label_that_is_confirmed_by_itself(pull, read_change):
    pull.label(name="accept-suppressions")
    pull.push({"calc.py": ["", "# Later.\n"]})
    pull.label("author", name="accept-protected")
    pull.label(name="accept-skips")

    approvals = read_change(pull.job()).policy().approvals

    assert approvals == [Approval("skips"), Approval("suppressions", frozenset({"calc.py"}))]


def test_the_setting_accept_comes_from_the_base_and_does_not_cover_a_fix(pull, read_change):
    pull.advance_main({"proofmill.toml": 'accept = ["suppressions"]\n'})
    git(pull.remote, "rebase", "-q", "main", "topic")
    job = pull.push({"proofmill.toml": 'accept = ["tests", "protected"]\n'}).job()
    pull_change = read_change(job)
    write(job.workspace, {"calc.py": ["", "# Fixed.\n"]})
    tree = pull_change.change.repository.snapshot()

    settings = pull_change.layers.settings()
    fixed = with_fix_applied(pull_change, tree, Plan(version=1, tasks=[]), settings)

    assert pull_change.policy().approvals == [Approval("suppressions")]
    assert fixed.policy().approvals == [Approval("suppressions", frozenset({"calc.py"}))]


def test_without_the_label_github_is_not_asked(approval, api):
    assert (approval(), api.requests) == (None, [])


def test_the_label_survives_a_rebase_over_other_peoples_tests(pull, approval):
    pull.label()
    pull.advance_main({"tests/test_other.py": "def test_other(): pass\n"})
    git(pull.remote, "rebase", "-q", "main", "topic")
    pull.push({"README": "", "pyproject.toml": "[project]\nversion = '2'\n"})
    found = approval()
    assert (found.by, found.approval.changed_since) == ("maia", {"README", "pyproject.toml"})


@pytest.mark.parametrize(
    "files",
    [
        WEAKER,
        {"tests/test_calc.py": None},
        {"tests/test_calc.py": ["== 2", "== 1"]},
        {"conftest.py": ""},
        {"pyproject.toml": "[tool.mypy]\nignore_errors = true\n"},
        {"Makefile": "test:\n\tpytest --deselect tests/test_calc.py\n"},
        {"pyproject.toml": "[tool.poe.tasks]\nlint = 'ruff check docs'\n"},
        {".coveragerc": "[report]\nfail_under = 1\n"},
    ],
)
def test_a_push_that_changes_tests_voids_the_label_whatever_its_date(
    pull, approval, monkeypatch, files
):
    pull.label()
    for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
        monkeypatch.setenv(name, "2001-01-01T00:00:00Z")
    pull.push(files)
    assert is_void(approval(), f"{next(iter(files))} changed after it was given")


def test_a_label_given_again_covers_the_new_tests(pull, approval):
    pull.label()
    pull.push(WEAKER)
    pull.label(action="unlabeled")
    pull.label()
    pull.push({"README": ""})
    assert approval().by == "maia"


@pytest.mark.parametrize(
    ("login", "kind", "reason"),
    [
        ("tria", "User", "tria has no write access"),
        ("author", "User", "author has no write access"),
        ("stranger", "User", "could not be confirmed"),
        ("maia", "Bot", "not given by a person"),
    ],
)
def test_only_a_person_with_write_access_counts(pull, approval, login, kind, reason):
    pull.label(login, kind=kind)
    assert is_void(approval(), reason)


def test_running_an_old_job_again_does_not_bring_back_a_removed_label(pull, approval):
    pull.label()
    pull.log("unlabeled", "maia", label={"name": LABEL})
    assert is_void(approval(), "does not show it as given")


def test_another_label_or_the_authors_words_do_not_renew_the_label(pull, approval, api):
    pull.label()
    pull.fields["body"] = f"maia gave {LABEL} to the newest commit"
    pull.push(WEAKER)
    api.add_comment(person("author"), f"maia gave the label accept-test-changes at {pull.head}")
    pull.log("labeled", "maia", label={"name": "bug"})
    pull.happen("labeled", "maia", label={"name": "bug"})
    assert is_void(approval(), "changed after it was given")


def test_a_label_that_started_no_run_does_not_cover_a_restored_commit(pull, approval):
    """A commit that says [skip ci] starts no run, and nor does a label on it."""
    pull.push(WEAKER)
    weak = pull.head
    pull.push({"tests/test_calc.py": ["> 0", "== 2"]}, starts_run=False)
    pull.label(starts_run=False)
    pull.head = pull.fields["head"]["sha"] = weak
    pull.happen("synchronize", "author")
    assert is_void(approval(), "no workflow run shows which commit")


def test_a_later_run_by_the_maintainer_does_not_cover_a_restored_commit(pull, approval):
    weak = pull.push(WEAKER).head
    pull.push({"tests/test_calc.py": ["> 0", "== 2"]}, starts_run=False)
    pull.label(starts_run=False)
    pull.head = pull.fields["head"]["sha"] = weak
    pull.log("head_ref_force_pushed", "author")
    pull.happen("labeled", "maia", label={"name": "bug"})
    assert is_void(approval(), "was force-pushed")


def test_a_push_between_the_label_and_its_run_is_not_covered(pull, approval):
    pull.label(starts_run=False)
    pull.push(WEAKER)
    pull.happen("edited", "maia")
    assert is_void(approval(), "was pushed before it was given")


def test_a_new_base_branch_voids_the_label(pull, approval):
    pull.label()
    pull.log("base_ref_changed", "author")
    pull.happen("edited", "author")
    assert is_void(approval(), "the base branch was changed")


def test_the_label_fails_closed_when_github_refuses(pull, approval, api):
    pull.label()
    api.faults.append(("GET", 403, {}, "Resource not accessible by integration"))
    assert is_void(approval(), "could not be confirmed. GitHub answered 403")


@pytest.mark.parametrize(
    ("code", "file", "message", "is_covered"),
    [
        (Code.TEST_WEAKENED, "tests/test_calc.py", "Reworded", True),
        (Code.TEST_DETECTION, "calc.py", "Reworded", False),
        (Code.BASE_TESTS_CANNOT_RUN, None, "Reworded", True),
        (Code.NEW_TESTS_DESELECTED, None, "Reworded", True),
        (Code.TEST_FILES_REWRITTEN, None, "Reworded", False),
        (Code.TEST_FILES_REWRITTEN, None, "The base's tests no longer run", False),
    ],
)
def test_after_a_push_to_the_source_code_and_file_decide_what_is_covered(
    pull, read_change, code, file, message, is_covered
):
    pull.label()
    pull_change = read_change(pull.push({"calc.py": ["", "# Later.\n"]}).job())
    finding = integrity_finding(code, message, file=file)

    result = assess_integrity(pull_change.evaluation_input(None), pull_change.policy(), [finding])

    assert list(result.findings) == ([] if is_covered else [finding])


@pytest.mark.parametrize(
    ("fix", "left"),
    [
        ({"calc.py": ["", "# Fixed.\n"]}, [Approval("all", frozenset({"calc.py"}))]),
        (WEAKER, []),
        ({"noxfile.py": "import nox\n"}, []),
    ],
)
def test_a_fix_counts_as_a_later_push(pull, read_change, fix, left):
    pull.label()
    job = pull.job()
    pull_change = read_change(job)
    write(job.workspace, fix)
    tree = pull_change.change.repository.snapshot()

    settings = pull_change.layers.settings()
    fixed = with_fix_applied(pull_change, tree, Plan(version=1, tasks=[]), settings)

    assert fixed.policy().approvals == left
    assert fixed.change.base_id == pull.main
