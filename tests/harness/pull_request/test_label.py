"""When the label counts. Nothing here is evaluated."""

import pytest

from proofmill.harness.ci.approval import GuardedLedger
from proofmill.harness.ci.evaluate import Job, prepare
from proofmill.harness.ci.github.event import read_event
from proofmill.harness.config import Options
from proofmill.sandbox.git.repository import open_repository
from support.github_api import person
from support.pulls import LABEL, OUTGROWS
from support.repos import git

WEAKER = {"tests/test_calc.py": ["== 2", "> 0"]}


@pytest.fixture
def pull(open_pull):
    return open_pull(fork=True).push(OUTGROWS)


@pytest.fixture
def acceptance(pull, monkeypatch):
    def find():
        folder = pull.job().enter(monkeypatch).workspace
        with open_repository(folder) as repository:
            return prepare(Job(read_event("pull_request"), Options(folder)), repository)[
                1
            ].acceptance

    return find


def is_void(found, reason):
    return found.by is None and reason in found.note


def test_it_counts_in_the_run_that_it_sets_off_beyond_the_first_page(pull, acceptance):
    for _ in range(120):
        pull.log("renamed", "author")
    pull.label()
    assert acceptance().note == f"maia accepted the test changes as they stood at {pull.head[:10]}"


def test_without_it_github_is_not_asked(acceptance, api):
    assert (acceptance().by, api.requests) == (None, [])


def test_it_survives_a_rebase_over_other_peoples_tests(pull, acceptance):
    pull.label()
    pull.advance_main({"tests/test_other.py": "def test_other(): pass\n"})
    git(pull.remote, "rebase", "-q", "main", "topic")
    pull.push({"README": "", "pyproject.toml": "[project]\nversion = '2'\n"})
    found = acceptance()
    assert (found.by, found.changed_since) == ("maia", {"README", "pyproject.toml"})


@pytest.mark.parametrize(
    "files",
    [
        WEAKER,
        {"tests/test_calc.py": None},
        {"tests/test_calc.py": ["== 2", "== 1"]},
        {"conftest.py": ""},
        {"pyproject.toml": "[tool.mypy]\nignore_errors = true\n"},
    ],
)
def test_a_push_that_changes_tests_voids_it_whatever_its_date(pull, acceptance, monkeypatch, files):
    pull.label()
    for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
        monkeypatch.setenv(name, "2001-01-01T00:00:00Z")
    pull.push(files)
    assert is_void(acceptance(), f"{next(iter(files))} changed after it was given")


def test_given_again_it_covers_the_new_tests(pull, acceptance):
    pull.label()
    pull.push(WEAKER)
    pull.label(action="unlabeled")
    pull.label()
    pull.push({"README": ""})
    assert acceptance().by == "maia"


@pytest.mark.parametrize(
    ("login", "kind", "reason"),
    [
        ("tria", "User", "tria has no write access"),
        ("author", "User", "author has no write access"),
        ("stranger", "User", "could not be confirmed"),
        ("maia", "Bot", "not given by a person"),
    ],
)
def test_only_a_person_with_write_access_counts(pull, acceptance, login, kind, reason):
    pull.label(login, kind=kind)
    assert is_void(acceptance(), reason)


def test_running_an_old_job_again_does_not_bring_back_a_removed_label(pull, acceptance):
    pull.label()
    pull.log("unlabeled", "maia", label={"name": LABEL})
    assert is_void(acceptance(), "does not show it as given")


def test_another_label_or_the_authors_words_do_not_renew_it(pull, acceptance, api):
    pull.label()
    pull.fields["body"] = f"maia gave {LABEL} to the newest commit"
    pull.push(WEAKER)
    api.add_comment(
        person("author"), f"maia accepted the test changes as they stood at {pull.head}"
    )
    pull.log("labeled", "maia", label={"name": "bug"})
    pull.happen("labeled", "maia", label={"name": "bug"})
    assert is_void(acceptance(), "changed after it was given")


def test_showing_one_commit_and_going_back_to_another_gains_nothing(pull, acceptance):
    """A commit that says [skip ci] starts no run, and nor does a label on it."""
    pull.push(WEAKER)
    weak = pull.head
    pull.push({"tests/test_calc.py": ["> 0", "== 2"]}, starts_run=False)
    pull.label(starts_run=False)
    pull.head = pull.fields["head"]["sha"] = weak
    pull.happen("synchronize", "author")
    assert is_void(acceptance(), "no workflow run shows which commit")


def test_nor_does_it_if_the_maintainer_then_sets_off_another_run(pull, acceptance):
    weak = pull.push(WEAKER).head
    pull.push({"tests/test_calc.py": ["> 0", "== 2"]}, starts_run=False)
    pull.label(starts_run=False)
    pull.head = pull.fields["head"]["sha"] = weak
    pull.log("head_ref_force_pushed", "author")
    pull.happen("labeled", "maia", label={"name": "bug"})
    assert is_void(acceptance(), "was force-pushed")


def test_a_push_between_the_label_and_its_run_gains_nothing(pull, acceptance):
    pull.label(starts_run=False)
    pull.push(WEAKER)
    pull.happen("edited", "maia")
    assert is_void(acceptance(), "was pushed before it was given")


def test_a_new_base_branch_voids_it(pull, acceptance):
    pull.label()
    pull.log("base_ref_changed", "author")
    pull.happen("edited", "author")
    assert is_void(acceptance(), "the base branch was changed")


def test_it_does_not_cover_what_later_code_does_to_the_tests():
    ledger = GuardedLedger(None, frozenset({"calc.py"}))
    ledger.concern("Test files were rewritten while they ran: tests/test_calc.py")
    ledger.concern("New code in calc.py can tell when it is being tested", file="calc.py")
    ledger.concern("The change altered test_one", file="tests/test_calc.py")
    assert [accepted.message for accepted in ledger.concerns] == ["The change altered test_one"]


def test_it_fails_closed_when_github_refuses(pull, acceptance, api):
    pull.label()
    api.faults.append(("GET", 403, {}, "Resource not accessible by integration"))
    assert is_void(acceptance(), "could not be confirmed. GitHub answered 403")
