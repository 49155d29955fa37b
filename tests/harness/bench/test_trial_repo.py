"""What goes into a trial's repository, and the patches that come out of it."""

import json
import subprocess
from pathlib import Path

import pytest

from proofmill.harness.bench.result_files import Prediction, write_predictions
from proofmill.harness.bench.trial_repo import (
    PatchError,
    open_trial_repo,
    patch_between,
    starting_files,
)
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.benchmark.load import load_suite
from proofmill.tasks.benchmark.model import TreeEdit
from proofmill.tasks.errors import InputError
from support.repos import git, make_repo, write
from support.runs import TOOLS_DISABLED
from support.suites import make_task


@pytest.mark.parametrize("name", ["spec.md", "patch", "wrong/other", "solution.patch"])
def test_a_suite_follows_no_link_out_of_itself(tmp_path, name):
    write(tmp_path, {"private/key": "secret"})
    link = make_task(tmp_path / "suite/task") / name
    link.unlink(missing_ok=True)
    link.symlink_to(tmp_path / ("private/key" if Path(name).suffix else "private"))
    with pytest.raises(InputError, match="leads out of the suite"):
        load_suite(str(tmp_path / "suite"))


def test_a_start_outside_the_suite_needs_the_repos_flag_and_excludes_the_suite(tmp_path):
    suite = make_task(tmp_path / "suite/task").parent
    commit = git(make_repo(tmp_path, {"proofmill.toml": TOOLS_DISABLED}), "rev-parse", "HEAD")

    def load(repo, commit, repos):
        make_task(suite / "task", manifest=f'repo = "{repo}"\ncommit = "{commit}"\n')
        return load_suite(str(suite), repos=repos)[0]

    assert list(starting_files(load("../..", commit, tmp_path))) == ["proofmill.toml"]
    for given, message in (
        (("../..", commit, None), "outside the suite"),
        (("repo", commit, None), "top of a git repository"),
        (("../..", "main", tmp_path), "as a hash"),
    ):
        with pytest.raises(InputError, match=message):
            load(*given)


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
    (file,) = write_predictions(tmp_path / "out", [Prediction("shop-1", "my agent", 1, patch)])
    prediction = json.loads(file.read_text())
    assert list(prediction) == ["instance_id", "model_name_or_path", "model_patch"]
    git(repo, "reset", "-q", "--hard")
    applied = prediction["model_patch"].encode()
    subprocess.run(["git", "apply", "--index"], cwd=repo, input=applied, check=True)
    assert git(repo, "write-tree") == tree


def test_a_miscounted_patch_applies_and_a_wrong_one_does_not(tmp_path):
    (task,) = load_suite(str(make_task(tmp_path / "task")))
    header = b"--- a/double.sh\n+++ b/double.sh\n@@ -1,7 +1,9 @@\n"
    with open_trial_repo(task, tmp_path) as repo:
        tree_id = repo.apply(TreeEdit(patch=header + b"-echo 0\n+echo 1"))
        assert repo.files(tree_id).text("double.sh") == "echo 1\n"
        assert list(repo.changes(tree_id)) == ["double.sh"]
        with pytest.raises(PatchError, match=r"does not apply: .*error: "):
            repo.apply(TreeEdit(patch=header + b"-echo 5\n+echo 1\n"))
