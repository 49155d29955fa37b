"""A pull request as GitHub keeps it: a remote, a merge ref, events, and their jobs."""

import copy
import json
from pathlib import Path

from support.github_api import READ, REPOSITORY, WRITE, person
from support.repos import git, make_repo, write
from support.runs import command

LABEL = "accept-test-changes"
TEST = "from calc import one\n\n\ndef test_one():\n    assert one() == 1\n"
PROJECT = {
    "calc.py": "def one():\n    return 1\n",
    "tests/test_calc.py": TEST,
    # mypy costs more time than all the rest.
    "proofmill.toml": "checks.mypy.enabled = false\n",
}
BREAKS = {"calc.py": ["return 1", "return 2"]}
OUTGROWS = BREAKS | {"tests/test_calc.py": ["== 1", "== 2"]}
HOME = {"id": 1, "owner": person("acme")}
FORK = {"id": 2, "owner": person("author")}


class PullRequest:
    def __init__(self, folder, api, *layers, fork=False):
        self.folder, self.api, self.fork = folder, api, fork
        self.remote = make_repo(folder / "remote", *(layers or [PROJECT]))
        git(self.remote, "config", "uploadpack.allowAnySHA1InWant", "true")
        git(self.remote, "branch", "topic")
        self.main = self.head = git(self.remote, "rev-parse", "main")
        home = FORK if fork else HOME
        label = f"{home['owner']['login']}:topic"
        self.fields = api.pulls[7] = {
            "number": 7,
            "title": "Change calc",
            "body": None,
            "user": person("author"),
            "labels": [],
            "head": {"sha": self.head, "ref": "topic", "repo": home, "label": label},
            "base": {"sha": self.main, "ref": "main", "repo": HOME},
        }

    def commit(self, branch, files):
        git(self.remote, "switch", "-q", branch)
        write(self.remote, files)
        git(self.remote, "add", "-A")
        git(self.remote, "commit", "-qm", "Change", "--allow-empty")
        return git(self.remote, "rev-parse", "HEAD")

    def advance_main(self, files):
        """The event's base.sha is left behind, as it is on GitHub."""
        self.main = self.commit("main", files)

    def push(self, files, *, starts_run=True):
        self.head = self.fields["head"]["sha"] = self.commit("topic", files)
        self.happen("synchronize", "author", starts_run=starts_run)
        return self

    def label(self, login="maia", action="labeled", *, starts_run=True, kind="User", name=LABEL):
        label = {"name": name}
        others = [each for each in self.fields["labels"] if each != label]
        self.fields["labels"] = [*others, label] if action == "labeled" else others
        self.log(action, login, kind, label=label)
        self.happen(action, login, starts_run=starts_run, label=label)

    def log(self, event, login, kind="User", **more):
        entry = {"id": next(self.api.ids), "event": event, "actor": {"login": login, "type": kind}}
        self.api.events.append(entry | {"created_at": self.api.stamp(30)} | more)

    def happen(self, action, login, *, starts_run=True, **more):
        pull = copy.deepcopy(self.fields)
        self.payload = {"action": action, "sender": person(login), "pull_request": pull, **more}
        self.run = {
            "id": next(self.api.ids),
            "run_attempt": 1,
            "event": "pull_request",
            "actor": person(login),
            "created_at": self.api.stamp(3),
            "head_sha": self.head,
            "head_branch": "topic",
            "head_repository": self.fields["head"]["repo"],
            "pull_requests": [],
        }
        self.api.runs += [self.run] if starts_run else []

    def merge(self):
        git(self.remote, "switch", "-q", "--detach", "main")
        git(self.remote, "merge", "-q", "--no-ff", "-m", "Merge", self.head)
        git(self.remote, "update-ref", "refs/pull/7/merge", "HEAD")
        return git(self.remote, "rev-parse", "HEAD")

    def job(self, event="pull_request", payload=None, at=None):
        """`at` is the commit to check out in place of the merge, or False for no checkout."""
        if event == "workflow_run":
            payload, at = payload or {"workflow_run": self.run}, False
        merge = "" if at is False else self.merge()
        if event == "merge_group":
            ref = f"refs/heads/gh-readonly-queue/main/pr-7-{self.main}"
            payload = {event: {"head_sha": merge, "base_sha": self.main, "head_ref": ref}}
        job = Job(self.folder / f"job-{next(self.api.ids)}", event, payload or self.payload)
        job.env |= {
            "GITHUB_SHA": merge,
            "GITHUB_API_URL": self.api.url,
            "GITHUB_RUN_ID": str(self.run["id"]),
            "GITHUB_TOKEN": READ if self.fork and event == "pull_request" else WRITE,
        }
        if at is not False:
            job.check_out(self.remote, at or merge)
        return job


class Job:
    def __init__(self, folder, event, payload):
        self.workspace, self.out = folder / "workspace", folder / "out"
        self.workspace.mkdir(parents=True)
        (folder / "event.json").write_text(json.dumps(payload))
        self.env = {
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_SERVER_URL": "https://github.invalid",
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_OUTPUT": str(folder / "outputs"),
            "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
        }

    def check_out(self, remote, commit):
        """As actions/checkout does it."""
        git(self.workspace, "init", "-q")
        git(self.workspace, "remote", "add", "origin", remote.as_uri())
        git(self.workspace, "fetch", "-q", "--no-tags", "--depth=1", "origin", commit)
        git(self.workspace, "checkout", "-q", "--detach", commit)

    def pr(self, *args, env=None):
        return command(self.workspace, "pr", "--out", self.out, *args, env=self.env | (env or {}))

    def comment(self, file, *args):
        return command(self.workspace, "comment", file, *args, env=self.env)

    def enter(self, monkeypatch):
        """For calls in the test's own process."""
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        return self

    @property
    def summary(self):
        return Path(self.env["GITHUB_STEP_SUMMARY"]).read_text()

    @property
    def outputs(self):
        lines = Path(self.env["GITHUB_OUTPUT"]).read_text().splitlines()
        return dict(line.split("=", 1) for line in lines)
