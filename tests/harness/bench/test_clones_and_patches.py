"""Where an instance's repository comes from, and patches that git takes back."""

import json
import subprocess
from pathlib import Path

import pytest

from proofmill.harness.bench.clones import with_clones
from proofmill.harness.bench.mine.candidates import owner_and_name
from proofmill.harness.bench.predictions import write_predictions
from proofmill.harness.bench.trial_repo import patch_between
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.command import GitError
from proofmill.sandbox.git.repository import open_repository
from proofmill.tasks.benchmark.jsonl import JsonRow
from proofmill.tasks.benchmark.swebench import read_instances
from proofmill.tasks.errors import InputError
from support.repos import git, make_repo, write


@pytest.fixture(autouse=True)
def hosted(tmp_path, monkeypatch):
    """git itself sends GitHub's addresses to a folder, and may use no other protocol."""
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{tmp_path}/host/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/")
    monkeypatch.setenv("PROOFMILL_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    repo = make_repo(tmp_path / "host/acme/shop.git", {"a.py": ""})
    git(repo, "tag", "v1.2")
    return repo


def located(commit, repos=None, repo="acme/shop", said=None):
    fields = dict.fromkeys(("instance_id", "problem_statement", "patch", "test_patch"), "x")
    fields |= {"repo": repo, "base_commit": commit, "FAIL_TO_PASS": ["t.py::t"], "PASS_TO_PASS": []}
    tasks = read_instances([JsonRow(fields, Path("suite.jsonl"), 1)])
    return with_clones(tasks, repos, print if said is None else said.append)[0]


def test_a_repository_is_cloned_once_and_fetched_for_a_later_commit(hosted):
    said = []
    first = located(git(hosted, "rev-parse", "HEAD"), said=said)
    assert first.settings == {"environment": {"version": "1.2"}}
    git(hosted, "commit", "--allow-empty", "-m", "Later")
    later = located(git(hosted, "rev-parse", "HEAD"), said=said)
    assert (later.start.folder, later.ungradable) == (first.start.folder, None)
    assert git(later.start.folder, "log", "-1", "--format=%s", later.start.commit) == "Later"
    assert said == ["Cloning https://github.com/acme/shop.git"]
    assert "does not hold its commit" in located("1" * 40).ungradable
    with pytest.raises(GitError, match="--repos"):
        located("1" * 40, repo="acme/gone")


@pytest.mark.parametrize("place", ["acme__shop", "acme/shop", "shop", "."])
def test_a_folder_of_clones_is_used_and_nothing_is_fetched(hosted, tmp_path, place):
    git(tmp_path, "clone", "-q", str(hosted), str(tmp_path / "clones" / place))
    task = located(git(hosted, "rev-parse", "HEAD"), tmp_path / "clones")
    assert task.start.folder == (tmp_path / "clones" / place).resolve()
    git(hosted, "commit", "--allow-empty", "-m", "Later")
    with pytest.raises(InputError, match=r"git fetch|Clone it to"):
        located(git(hosted, "rev-parse", "HEAD"), tmp_path / "clones")
    assert not (tmp_path / "home/clones").exists()


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("https://user:secret@example.invalid/acme/shop.git", "acme/shop"),
        ("git@example.invalid:acme/shop.git", "acme/shop"),
        ("ssh://git@example.invalid:22/group/acme/shop/", "acme/shop"),
        ("https://user:secret@example.invalid/shop", "local/shop.git"),
        ("/srv/git/other", "local/shop.git"),
    ],
)
def test_a_repository_is_named_after_its_remote(hosted, address, name):
    git(hosted, "remote", "add", "origin", address)
    with open_repository(hosted) as repository:
        assert owner_and_name(repository) == name


def test_any_change_survives_as_a_prediction(tmp_path):
    old = {"latin.py": b"# caf\xe9\n", "dos.py": b"a\r\n", "gone": "x", "swap": "file", "run": ""}
    repo = make_repo(tmp_path / "repo", old, {".gitattributes": "*.py diff=python\n"})
    new = {"latin.py": b"# th\xe9\n", "dos.py": b"b\r\n", "gone": None, "swap": None}
    write(repo, new | {"swap/inner": "no end", "é [1].bin": b"\0\1", "blank": "a\n\n"})
    (repo / "run").chmod(0o755)
    (repo / "link").symlink_to("run")
    git(repo, "add", "-A")
    tree = git(repo, "write-tree")
    with open_repository(repo) as repository:
        paths = Change(repository, "HEAD", tree).paths
        patch = patch_between(repository.git, "HEAD", tree, paths).decode()
    (file,) = write_predictions(tmp_path / "out", [("shop-1", "my agent", 1, patch)])
    prediction = json.loads(file.read_text())
    assert list(prediction) == ["instance_id", "model_name_or_path", "model_patch"]
    git(repo, "reset", "-q", "--hard")
    applied = prediction["model_patch"].encode()
    subprocess.run(["git", "apply", "--index"], cwd=repo, input=applied, check=True)
    assert git(repo, "write-tree") == tree


def test_each_file_of_predictions_answers_an_instance_once(tmp_path):
    rows = [(t, a, n, f"{a}{n}") for t in ("t1", "t2") for a in ("a/b", "a b") for n in (1, 2)]
    files = write_predictions(tmp_path / "out", rows)
    held = [[json.loads(line) for line in file.read_text().splitlines()] for file in files]
    assert [[p["instance_id"] for p in lines] for lines in held] == [["t1", "t2"]] * 4
    assert {lines[0]["model_patch"] for lines in held} == {"a/b1", "a/b2", "a b1", "a b2"}
