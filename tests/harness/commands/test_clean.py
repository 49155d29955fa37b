"""`clean`, always on a home of the test's own."""

import os
import subprocess
import sys
from contextlib import closing, contextmanager

import docker
import pytest

from proofmill.harness.commands.clean import Cleanup, RunCleaner
from proofmill.harness.record.events import Attempted
from proofmill.harness.record.store import lock_record, runs_folder
from proofmill.sandbox.backends.docker_engine import ensure_image
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.errors import InputError
from support.backends import require
from support.live import PAUSE, all_gone, live_run
from support.repos import git, proofmill, write
from support.runs import by_iteration, command, everything_in, plan_of, task


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


def clean(repo, home, *args, with_engine=False):
    no_engine = {} if with_engine else {"DOCKER_HOST": f"unix://{home}.sock"}
    return command(repo, "clean", *args, env={"PROOFMILL_HOME": str(home), **no_engine})


def listed(ran, group, *kinds):
    return [(t["kind"], t["name"]) for t in ran[group] if t["kind"] in (kinds or [t["kind"]])]


@contextmanager
def user_of(home, script):
    """Another process, which uses the home until the block ends and is then killed."""
    start = "from proofmill.sandbox import cache\n"
    with subprocess.Popen(
        [sys.executable, "-c", f"{start}{script}\nprint(flush=True)\ninput()"],
        env=os.environ | {"PROOFMILL_HOME": str(home)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            said = process.stdout.readline()
            assert said
            yield said.split()
        finally:
            process.kill()


def leave_run(repo, name):
    """A record, attempts and a branch, as a run leaves them."""
    write(runs_folder(repo / ".git"), {f"{name}/events.jsonl": ""})
    message = f"Build\n\nProofmill-Run: {name}"
    commit = git(repo, "commit-tree", "-p", "main", "-m", message, "main^{tree}")
    git(repo, "branch", f"proofmill/{name}", commit)
    git(repo, "update-ref", f"refs/proofmill/attempts/{name}", commit)
    return commit


def refs(repo):
    return git(repo, "for-each-ref", "--format=%(refname:short)").split()


def test_an_attempt_that_never_reached_the_merged_branch_stays(repo):
    git(repo, "merge", commit := leave_run(repo, "cut"))
    made = Attempted(task="a", commit=commit, tree=commit, diff="", files=1, left_out={})
    write(runs_folder(repo / ".git"), {"cut/events.jsonl": f"{made.model_dump_json()}\n"})

    with open_repository(repo) as repository:
        RunCleaner(repository, Cleanup(dry_run=False), records=True, unmerged=False).clean([])

    assert refs(repo) == ["main", "proofmill/attempts/cut"]


def test_unmerged_work_is_removed_only_on_request_and_work_in_use_never(repo):
    for name in ("open", "pushed", "live", "in-use", "merged"):
        commit = leave_run(repo, name)
    git(repo, "merge", commit)
    git(repo, "update-ref", "refs/remotes/origin/copy", "proofmill/pushed")
    git(repo, "branch", "proofmill/the-users-own", "main~")
    git(repo, "worktree", "add", "../elsewhere", "proofmill/in-use")
    runs, before = runs_folder(repo / ".git"), refs(repo)

    def run_cleaner(*names, records=False, unmerged=False, dry_run=False):
        with open_repository(repo) as repository:
            cleanup = Cleanup(dry_run=dry_run)
            RunCleaner(repository, cleanup, records, unmerged).clean(names)
        return cleanup.model_dump()

    with lock_record(runs / "live"):
        dry = run_cleaner(records=True, dry_run=True)
        assert refs(repo) == before
        done = run_cleaner(records=True)
        assert done["removed"] == dry["removed"]
        assert set(before) - set(refs(repo)) == {"proofmill/merged", "proofmill/attempts/merged"}
        assert [path.name for path in runs.iterdir()] == ["live"]
        assert ("run", "live") in listed(done, "kept")

        one = run_cleaner("proofmill/open", unmerged=True)
        assert [kind for kind, _ in listed(one, "removed")] == ["branch", "attempts"]
        run_cleaner(unmerged=True)

    branches = git(repo, "branch", "--list", "proofmill/*", "--format=%(refname:lstrip=3)").split()
    assert branches == ["in-use", "live", "the-users-own"]
    with pytest.raises(InputError, match="has no run named"):
        run_cleaner("..", records=True)


def test_a_live_run_is_not_disturbed_and_a_killed_one_can_still_go_on(repo, home):
    with live_run(repo, plan_of(task("a")), by_iteration("touch x", f"{PAUSE}; touch a")) as run:
        run.paused()
        ran = clean(repo, home, "--records", "--unmerged")
        [(_, name)] = listed(ran, "kept", "run")
        assert ran["removed"] == []
        descendants = [line[0] for line in run.lineages()]
        run.process.kill()
    assert all_gone(descendants)

    assert listed(clean(repo, home), "removed") == [("worktree", name)]
    assert len(git(repo, "worktree", "list").split("\n")) == 1
    resumed = command(repo, "resume", name, "--max-iterations", 1)
    assert resumed.ending == (1, "failed", "iteration_cap", 1)
    assert git(repo, "diff", "--name-only", "main", resumed["branch"]) == "x"


def test_caches_are_removed_only_if_ours_and_idle(tmp_path, home):
    others = {
        "notes.txt": "mine",
        "uv/CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55",
        "metadata/thesis.txt": "mine",
    }
    write(tmp_path, {"outside/kept": "mine"})
    write(home, others | {f"scans/{'0' * 24}.json": "from an older version"})
    script = "cache.store_bytes('environments', 'big', bytes(10**6))"
    with user_of(home, script):
        (home / "environments/link").symlink_to(tmp_path / "outside")
        (home / "environments/read-only/inner").mkdir(parents=True)
        (home / "environments/read-only").chmod(0o500)
        busy = clean(tmp_path, home)
    assert (busy["removed"], listed(busy, "kept", "cache")) == ([], [("cache", str(home))])

    env = {"PROOFMILL_HOME": str(home), "DOCKER_HOST": f"unix://{home}.sock"}
    assert proofmill(tmp_path, "clean", "--dry-run", env=env).stdout.endswith("free 1.0 MB.\n")
    ran = clean(tmp_path, home)

    assert ran.code == 0
    assert 10**6 < ran["freed_bytes"] < 10**6 + 1000
    assert set(everything_in(home, but=["leases"])) == {*others, "uv", "metadata"}
    assert (tmp_path / "outside/kept").exists()


def test_only_this_homes_containers_and_images_are_removed(tmp_path, home):
    require("docker")
    shared, other = ensure_image(print), tmp_path / "other"
    script = """
import docker
from proofmill.sandbox.backends import docker_engine
api, labels = docker.from_env().api, docker_engine.container_labels("sandbox")
made = api.create_container(docker_engine.ensure_image(print), "true", labels=labels)["Id"]
api.commit(made, *docker_engine.own_image("proofmill-environment", "key").split(":"))
print(made, cache.home_id(), end="")
"""
    with closing(docker.from_env()) as client:

        def left(container, home_id):
            containers = client.api.containers(all=True, filters={"id": container})
            return len(containers), len(client.api.images(f"proofmill-*:*-{home_id}"))

        try:
            with user_of(other, script) as theirs:
                pass
            with user_of(home, script) as ours:
                assert clean(tmp_path, home, with_engine=True)["removed"] == []
            ran = clean(tmp_path, home, with_engine=True)
            assert (left(*ours), left(*theirs), ran["failed"]) == ((0, 0), (1, 2), [])
            assert ran["freed_bytes"] < 10**6, "the shared image is not counted"
            assert client.api.inspect_image(shared)
        finally:
            clean(tmp_path, other, with_engine=True)
