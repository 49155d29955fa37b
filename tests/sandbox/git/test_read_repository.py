"""Reading the user's repository, in each of the states in which people keep one."""

import os
import subprocess

import pytest

from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.command import RepositoryError
from proofmill.sandbox.git.read_and_write_trees import WHOLE_REPOSITORY, ProjectView
from proofmill.sandbox.git.read_repository import open_repository
from support.repos import git, make_repo, write
from support.runs import everything_in


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "dépôt $HOME", {"a.py": "a = 1\n", "b.py": "b = 1\n"})


def changed(folder, ref=None):
    """Each path that `check` would find changed, with its text."""
    with open_repository(folder) as repository:
        change = Change(repository, repository.merge_base(ref), repository.snapshot())
        return {path: change.tree.text(path) for path in change.paths}


def commit(repo, files):
    write(repo, files)
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "More")


def test_untracked_and_hidden_edits_count_and_nothing_is_touched(repo, monkeypatch, tmp_path):
    git(repo, "update-index", "--assume-unchanged", "a.py")
    git(repo, "update-index", "--skip-worktree", "b.py")
    edits = {"a.py": "a = 2\n", "b.py": "b = 2\n", "né w.py": "new\n", ".gitignore": "*.log\n"}
    write(repo, edits | {"x.log": "ignored"})
    before = everything_in(repo, but=[".git/objects"])
    # As a hook of another repository would leave them.
    other = make_repo(tmp_path / "other")
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / ".git/index"))

    assert changed(repo) == edits
    assert everything_in(repo, but=[".git/objects"]) == before
    assert os.environ["GIT_DIR"] == str(other / ".git")


def test_a_merge_under_way_stays_under_way(repo):
    git(repo, "switch", "-c", "side")
    commit(repo, {"a.py": "side\n"})
    git(repo, "switch", "main")
    commit(repo, {"a.py": "main\n"})
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, "merge", "side"], cwd=repo, capture_output=True)
    write(repo, {"a.py": "both\n"})

    assert changed(repo) == {"a.py": "both\n"}
    assert git(repo, "status", "--porcelain") == "UU a.py"


def test_the_base_is_where_the_work_left_the_default_branch_whatever_its_name(repo, tmp_path):
    git(repo, "branch", "-m", "trunk")
    git(tmp_path, "clone", repo, "clone")
    clone = tmp_path / "clone"
    commit(clone, {"a.py": "mine\n"})
    commit(repo, {"b.py": "theirs\n"})
    git(clone, "fetch")

    assert changed(clone) == {"a.py": "mine\n"}
    with pytest.raises(RepositoryError, match=r"--base main names no commit.*trunk"):
        changed(clone, "main")


def test_a_shallow_clone_that_lacks_the_base_names_the_fix(repo, tmp_path):
    git(repo, "branch", "old")
    commit(repo, {"a.py": "2\n"})
    git(tmp_path, "clone", "--depth=1", "--no-single-branch", repo.as_uri(), "clone")

    assert changed(tmp_path / "clone") == {}
    with pytest.raises(RepositoryError, match="git fetch --unshallow"):
        changed(tmp_path / "clone", "origin/old")


def test_with_no_commit_everything_is_new(tmp_path):
    git(tmp_path, "init")
    write(tmp_path, {"a.py": "1\n"})

    assert changed(tmp_path) == {"a.py": "1\n"}


def test_a_project_in_a_sub_folder_is_found_from_inside_and_from_the_top(tmp_path):
    repo = make_repo(tmp_path, {"api/setup.cfg": "", "api/src/a.py": "1\n", "README": ""})
    write(repo, {"api/src/a.py": "2\n", "README": "outside"})

    assert changed(repo) == changed(repo / "api/src") == {"src/a.py": "2\n"}


def test_submodules_are_read_where_checked_out_and_named_where_not(repo, tmp_path):
    library = make_repo(tmp_path / "library", {"lib.py": "1\n"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor")
    git(repo, "commit", "-m", "Vendor")
    git(tmp_path, "clone", repo, "clone")

    with open_repository(repo) as repository:
        assert repository.tree("HEAD").text("vendor/lib.py") == "1\n"
    with open_repository(tmp_path / "clone") as repository:
        assert "vendor/lib.py" not in repository.tree("HEAD")
        assert repository.missing_submodules == {"vendor"}


def test_init_makes_a_repository_only_where_no_other_has_files(repo):
    commit(repo, {"src/c.py": ""})

    for folder, top in (("", ""), ("src", ""), ("fresh", "fresh")):
        with open_repository(repo / folder, init=True) as repository:
            assert repository.top == repo / top


def test_only_bytecode_that_running_left_behind_is_no_part_of_the_change(repo):
    by_time = b"\xa7\r\r\n\0\0\0\0 time"
    by_hash = b"\xa7\r\r\n\1\0\0\0 hash"
    commit(repo, {"__pycache__/committed.pyc": by_time})
    kept = {
        "__pycache__/a.pyc": by_hash,
        "db/__pycache__/1.sql": "x",
        "b__pycache__/b.pyc": by_time,
    }
    write(repo, kept | {"__pycache__/b.pyc": by_time, "lib/__pycache__/c.pyc": by_time})

    assert set(changed(repo, "HEAD^")) == {"__pycache__/committed.pyc", *kept}


@pytest.mark.parametrize("attribute", ["view", "prefix", "withheld"])
def test_a_repositorys_view_cannot_be_changed_in_place(repo, attribute):
    with open_repository(repo) as repository, pytest.raises(AttributeError):
        setattr(repository, attribute, getattr(repository, attribute))


def test_a_view_selects_a_folder_and_withholds_by_the_path_from_the_top(repo):
    commit(repo, {"api/a.py": "", "api/plan.yaml": ""})
    view = ProjectView(prefix="api/", withheld=frozenset({"api/plan.yaml"}))

    with open_repository(repo, view=view) as repository:
        assert list(repository.tree("HEAD")) == ["a.py"]
        assert "api/plan.yaml" in repository.with_view(WHOLE_REPOSITORY).tree("HEAD")


@pytest.mark.parametrize(
    "edit",
    [b"# a\rhidden = 1\n", b"# a+AAo-hidden = 1\n"],
    ids=["carriage-return", "utf-7"],
)
def test_added_lines_are_numbered_as_python_reads_the_file(tmp_path, edit):
    head = b"# coding: utf-7\nfirst = 1\n"
    repo = make_repo(tmp_path, {"a.py": head + b"last = 1\n"})
    write(repo, {"a.py": head + edit + b"last = 1\n"})

    with open_repository(repo) as repository:
        change = Change(repository, "HEAD", repository.snapshot())
        assert change.tree.text("a.py").split("\n")[3] == "hidden = 1"
        assert change.added_lines("a.py") == {3, 4}


def test_lines_are_followed_through_a_rename_and_an_insertion(tmp_path):
    text = "".join(f"line {n}\n" for n in range(1, 11))
    repo = make_repo(tmp_path, {"old.py": text})
    write(repo, {"old.py": None, "new.py": "top\n" + text.replace("line 5", "five")})

    with open_repository(repo) as repository:
        change = Change(repository, "HEAD", repository.snapshot())
        assert change.renames == {"new.py": "old.py"}
        assert change.added_lines("new.py") == {1, 6}
        assert [list(change.old_lines("new.py", n)) for n in (1, 6, 11)] == [[], [5], [10]]
