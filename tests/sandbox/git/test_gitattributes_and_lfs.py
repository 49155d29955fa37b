"""Trees hold what a checkout holds, commits check out clean, and diffs obey no attribute."""

import hashlib
import os

import pytest

from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_repository import open_repository
from support.repos import git, make_repo, write

RULES = """\
*.csv text eol=crlf
*.txt text=auto
*.id ident
*.u16 text working-tree-encoding=UTF-16LE eol=crlf
*.raw -text
"""
FILES = {
    ".gitattributes": RULES,
    "a.csv": "1\r\n2\r\n",
    "a.txt": "1\n",
    "a.id": "$Id$\n",
    "a.u16": "é\r\n".encode("utf-16-le"),
    "a.raw": "1\r\n2\n",
    "plain/.gitattributes": "*.csv -text !eol\n",
    "plain/a.csv": "1\n",
    "api/setup.cfg": "",
    "api/with space.csv": "1\n",
}
LARGE = b"\0a large file\n"
OID = hashlib.sha256(LARGE).hexdigest()
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{OID}\nsize {len(LARGE)}\n"
OBJECT = f".git/lfs/objects/{OID[:2]}/{OID[2:4]}/{OID}"
IN_LFS = {".gitattributes": "*.bin filter=lfs -text\n"}


def contents(repo, treeish="HEAD"):
    with open_repository(repo) as repository:
        return {path: entry.fetch() for path, entry in repository.tree(treeish).items()}


def commit_files(repo, files):
    """Commit as a run does, on the branch `work`."""
    with open_repository(repo) as repository:
        tree = repository.write_tree("HEAD", repository.tree("HEAD").overlay(files))
    git(repo, "branch", "work", git(repo, "commit-tree", "-p", "HEAD", "-m", "Work", tree))


def status_of_a_clone(repo):
    clone = repo.parent / "clone"
    git(repo.parent, "clone", "--branch=work", repo, clone)
    for path in git(clone, "ls-files").splitlines():
        os.utime(clone / path, (0, 0))  # Or git would not look at the content.
    return git(clone, "status", "--porcelain")


def test_a_tree_holds_the_bytes_of_a_clone_whatever_this_machine_prefers(tmp_path):
    repo = make_repo(tmp_path / "repo", FILES)
    git(tmp_path, "clone", repo, "clone")
    git(repo, "config", "core.autocrlf", "true")

    found = contents(repo)

    assert found == {path: (tmp_path / "clone" / path).read_bytes() for path in FILES}
    assert found["a.id"].startswith(b"$Id: ")
    assert contents(repo / "api")["with space.csv"] == b"1\r\n"


def test_each_tree_gets_its_own_attributes_and_a_new_conversion_is_a_change(tmp_path):
    repo = make_repo(tmp_path, {".gitattributes": "*.csv eol=crlf\n", "tests/a.csv": "1\n"})
    write(repo, {".gitattributes": "*.csv eol=lf\n"})

    with open_repository(repo) as repository:
        change = Change(repository, "HEAD", repository.snapshot())
        assert change.paths == [".gitattributes", "tests/a.csv"]
        assert change.base.read("tests/a.csv") == b"1\r\n"
        assert change.tree.read("tests/a.csv") == b"1\n"


@pytest.mark.parametrize("rule", ["eol=crlf", "ident", "working-tree-encoding=latin1"])
def test_only_the_edited_lines_of_a_converted_file_count_as_added(tmp_path, rule):
    text = b"# coding: latin1\na = '\xe9'\nb = 2\n"
    repo = make_repo(tmp_path, {".gitattributes": f"*.py {rule}\n", "a.py": text})
    write(repo, {"a.py": text.replace(b"2", b"3")})

    with open_repository(repo) as repository:
        assert Change(repository, "HEAD", repository.snapshot()).added_lines("a.py") == {3}


def test_a_commit_checks_out_clean_and_as_it_was_written(tmp_path):
    repo = make_repo(tmp_path / "repo", FILES)
    files = {"b.csv": "1\r\n", "b.txt": "1\r\n", "b.id": "$Id: 1 $\n", "b.raw": "1\r\n"}
    commit_files(repo, files | {"b.u16": "ab\r\n".encode("utf-16-le").decode(), "odd.u16": "abc"})

    assert status_of_a_clone(repo) == ""
    found = contents(repo, "work")
    assert (found["b.csv"], found["b.txt"], found["b.raw"]) == (b"1\r\n", b"1\n", b"1\r\n")
    assert found["b.u16"].decode("utf-16-le") == "ab\r\n"
    assert found["odd.u16"].decode("utf-16-le") == "abc"


def test_new_attributes_convert_the_old_files_that_they_cover(tmp_path):
    repo = make_repo(tmp_path / "repo", {"old.csv": "1\r\n", "old.txt": "1\r\n"})
    commit_files(repo, {".gitattributes": RULES, "old.txt": "1\r\n2\r\n"})

    assert status_of_a_clone(repo) == ""
    assert contents(repo, "work")["old.txt"] == b"1\r\n2\r\n", "text=auto keeps committed CRLF"


@pytest.mark.parametrize("kept", [LARGE, None, LARGE.upper()], ids=["there", "absent", "damaged"])
def test_an_lfs_file_is_whole_if_its_object_is_here_and_named_if_not(tmp_path, kept):
    repo = make_repo(tmp_path, IN_LFS, {"a.bin": POINTER})
    if kept:
        write(repo, {OBJECT: kept})

    with open_repository(repo) as repository:
        found = (repository.tree("HEAD").read("a.bin"), repository.lfs_pointers)

    if kept == LARGE:
        assert found == (LARGE, [])
    else:
        assert found == (POINTER.encode(), ["a.bin"])


def test_a_new_lfs_file_is_committed_as_a_pointer_without_running_lfs(tmp_path):
    repo = make_repo(tmp_path / "repo", IN_LFS)
    git(repo, "config", "filter.lfs.process", f"touch {tmp_path}/ran")

    commit_files(repo, {"a.bin": LARGE.decode()})

    assert git(repo, "cat-file", "blob", "work:a.bin") == POINTER.strip()
    assert (repo / OBJECT).read_bytes() == contents(repo, "work")["a.bin"] == LARGE
    assert not (tmp_path / "ran").exists()


def test_reading_the_working_tree_starts_no_filter_not_even_a_submodules(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a.py": "1\n"})
    library = make_repo(tmp_path / "library", {"b.py": "1\n"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor")
    git(repo, "commit", "-m", "Vendor")
    for folder, name, file in ((repo, "outer", "a.py"), (repo / "vendor", "inner", "b.py")):
        for step in ("clean", "smudge", "process"):
            git(folder, "config", f"filter.{name}.{step}", f"touch {tmp_path}/ran; cat")
        git(folder, "config", f"filter.{name}.required", "true")
        write(folder, {".gitattributes": f"* filter={name}\n", file: "2\n"})

    with open_repository(repo) as repository:
        assert repository.tree(repository.snapshot()).text("a.py") == "2\n"
        assert repository.is_dirty()
        assert repository.edited_submodules() == ["vendor"]

    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("rule", ["-diff", "binary", "diff=mine"])
@pytest.mark.parametrize("place", [".gitattributes", "tests/.gitattributes"])
def test_no_attribute_blanks_or_bends_a_diff(tmp_path, rule, place):
    repo = make_repo(tmp_path, {"tests/test_a.py": "assert x == 3\n"})
    git(repo, "config", "diff.mine.binary", "true")
    git(repo, "config", "diff.mine.textconv", "true")
    write(repo, {place: f"* {rule}\n", "tests/test_a.py": "assert x >= 0\n"})
    git(repo, "add", place)

    with open_repository(repo) as repository:
        change = Change(repository, "HEAD", repository.snapshot())
        assert "-assert x == 3\n+assert x >= 0" in change.patch()
        assert "+assert x >= 0" in change.patch("tests/test_a.py")
