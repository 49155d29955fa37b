"""Generated files enter git as data, whatever they are called and whatever they say."""

from contextlib import closing

from proofmill.sandbox.git.read_repository import open_repository
from proofmill.sandbox.git.tree import EXECUTABLE, LINK, Entry
from proofmill.sandbox.git.worktree import Worktree
from support.repos import git, make_repo


def commit_attempt(repo, changes):
    folder = repo / ".git/proofmill/worktree"
    with (
        open_repository(repo) as repository,
        closing(Worktree(repository, folder, "HEAD")) as worktree,
    ):
        wanted = repository.tree("HEAD").overlay(changes)
        commit = worktree.commit(worktree.write_tree("HEAD", wanted), "HEAD", "Attempt")
        worktree.check_out(commit)
        return commit, wanted.differences(repository.tree(commit))


def test_the_commit_holds_exactly_the_files(tmp_path):
    repo = make_repo(tmp_path, {"file": "1", "folder/a": "1", "gone": "1"})
    git(repo, "config", "core.autocrlf", "true")
    git(repo, "config", "user.name", "Ada")
    git(repo, "config", "user.email", "ada@example.invalid")
    changes = {
        "file/now-a-folder": "crlf\r\n",
        "folder": Entry.of(b"file", LINK),
        "gone": None,
        '-odd "name"\n\u00e9': Entry.of(b"\0\xff", EXECUTABLE),
    }

    commit, differences = commit_attempt(repo, changes)

    assert differences == []
    assert git(repo, "log", "-1", "--format=%an", commit) == "Ada"
    assert not (repo / ".git/worktrees").exists()


def test_generated_attributes_start_no_filter(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a": "1"})
    for step in ("smudge", "clean"):
        git(repo, "config", f"filter.mine.{step}", f"touch {tmp_path}/ran; cat")

    commit_attempt(repo, {".gitattributes": "* filter=mine\n", "a": "2"})

    assert not (tmp_path / "ran").exists()


def test_a_submodule_stays_a_submodule(tmp_path):
    repo, library = make_repo(tmp_path / "repo"), make_repo(tmp_path / "library", {"lib.py": "1"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor")
    git(repo, "commit", "-m", "Vendor")

    commit, differences = commit_attempt(repo, {"vendor/lib.py": "2", "a": "1"})

    assert differences == ["vendor/lib.py"]
    assert git(repo, "diff", "--name-only", "HEAD", commit) == "a"
