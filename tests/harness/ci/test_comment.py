"""Posting the comment, against the fake GitHub API."""

import time

import pytest

from proofmill.evaluators.verdict import Finding
from proofmill.harness.ci.github.client import MAX_WAIT_SECONDS, GitHubClient, GitHubError
from proofmill.harness.ci.github.comment import load_result, post_comment
from proofmill.harness.ci.github.event import read_event
from proofmill.harness.ci.github.outputs import render_result_json
from proofmill.harness.ci.result import MAX_RESULT_BYTES, PullDetails, PullResult
from proofmill.tasks.errors import InputError
from support.github_api import BOT, PERSONAL, person


def result(outcome="failed", findings=(), **details):
    return PullResult(outcome=outcome, findings=list(findings), pull_request=PullDetails(**details))


@pytest.fixture
def pull(open_pull):
    return open_pull().push({"a": ""})


@pytest.fixture
def send(pull, api, monkeypatch):
    def posted(what=None, job=None, name="proofmill"):
        (job or pull.job(at=False)).enter(monkeypatch)
        event = read_event("pull_request", "workflow_run")
        return post_comment(
            GitHubClient(api.slept.append), event, what or result(), name, None
        ).status

    return posted


def test_ten_pushes_of_5000_findings_leave_one_comment_within_the_limit(pull, api, send, tmp_path):
    for number in range(230):
        api.add_comment(person("reader"), f"Remark {number}")
    many = [
        Finding(check="mypy", message=f"Wrong {n} " + "é" * 200, detail="💥" * 500)
        for n in range(5000)
    ]
    (file := tmp_path / "result.json").write_text(render_result_json(result(findings=many)))
    loaded = load_result(file)
    statuses = [send(loaded, pull.push({"a": str(n)}).job("workflow_run")) for n in range(10)]

    assert statuses == ["created", *["updated"] * 9]
    [ours] = [comment["body"] for comment in api.comments if comment["user"] == BOT]
    assert len(ours.encode()) < 65_536
    assert pull.head[:10] in ours
    assert f"And {5000 - ours.count('Wrong ')} more findings." in ours


def test_a_late_result_does_not_overwrite_a_newer_one(pull, api, send):
    older_commit = pull.job("workflow_run")
    earlier_run = pull.push({"a": "2"}).job("workflow_run")
    pull.label()
    assert send(result("failed")) == "created"
    assert [send(result("passed"), job) for job in (older_commit, earlier_run)] == [
        "skipped",
        "stale",
    ]
    older_push = pull.job(at=False)
    pull.push({"a": "3"})
    assert send(result("passed"), older_push) == "stale"
    assert "proofmill: failed" in api.comments[0]["body"]


def test_only_our_own_comment_of_that_name_is_updated(pull, api, send):
    mark = f"<!-- proofmill name=proofmill head={pull.head} run=99999.1 -->\nAll is well."
    others = [api.add_comment(person("author"), mark), api.add_comment(BOT, f"Quoting: {mark}")]
    assert [send(), send(name="docs"), send()] == ["created", "created", "updated"]
    assert [comment["body"] for comment in others] == [mark, f"Quoting: {mark}"]

    job = pull.job(at=False)
    job.env["GITHUB_TOKEN"] = PERSONAL
    assert [send(job=job), send(job=job)] == ["created", "updated"]
    assert api.comments[-1]["user"] == person("pat")


def test_the_file_does_not_choose_the_pull_request_or_the_commit(pull, api, send):
    elsewhere = {"repo": {"id": 9, "owner": person("acme")}}
    api.pulls[8] = pull.fields | {"number": 8, "head": pull.fields["head"] | elsewhere}
    send(result(number=8, head="f" * 40), pull.job("workflow_run"))
    [comment] = api.comments
    assert (comment["issue"], "f" * 10 in comment["body"]) == (7, False)

    api.pulls[9] = pull.fields | {"number": 9}
    assert send(job=pull.job("workflow_run")) == "skipped"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"::error::x", "not a result"),
        (b"[" * 100_000, "not a result"),
        (b'{"outcome": "@all", "pull_request": {}}', "not a result"),
        (b'{"outcome": "passed", "version": 2, "pull_request": {}}', "not a result"),
        (b" " * (MAX_RESULT_BYTES + 1), "larger than any result"),
    ],
    ids=["text", "deep", "outcome", "version", "large"],
)
def test_a_file_that_is_not_a_result_is_refused(tmp_path, content, reason):
    (tmp_path / "result.json").write_bytes(content)
    with pytest.raises(InputError, match=reason):
        load_result(tmp_path / "result.json")


def test_a_result_without_codes_is_posted(api, send, tmp_path):
    """A fork's job may run an older proofmill than the job that comments."""
    (file := tmp_path / "result.json").write_text(
        """{"version": 1, "outcome": "failed", "notes": ["A note"], "not_checked": ["A gap"],
        "findings": [{"check": "pytest", "message": "A test fails"}],
        "pull_request": {"criteria": "base", "edits": ["tests"], "findings_left_out": 2}}"""
    )
    assert send(load_result(file)) == "created"
    for text in ("A note", "A gap", "A test fails", "And 2 more findings.", "edits **tests**"):
        assert text in api.comments[0]["body"]


def test_a_link_is_not_followed(tmp_path):
    (tmp_path / "real").write_text(render_result_json(result()))
    (tmp_path / "result.json").symlink_to("real")
    with pytest.raises(InputError, match="not a plain file"):
        load_result(tmp_path / "result.json")


def test_rate_limits_are_waited_out_as_documented(api, send):
    api.limit_rate(7)
    spent = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1}
    api.faults += [("POST", 429, spent, "API rate limit exceeded")]
    api.faults += [("POST", 403, {}, "You have exceeded a secondary rate limit.")]
    assert (send(), api.slept, len(api.comments)) == ("created", [7, 1, 120], 1)


def test_a_long_wait_is_refused(api, send):
    spent = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 24 * 3600}
    api.limit_rate(MAX_WAIT_SECONDS)
    api.faults += [("GET", 403, spent, "API rate limit exceeded")]
    with pytest.raises(GitHubError, match="asks for a wait"):
        send()
    assert api.slept == [MAX_WAIT_SECONDS]


def test_a_broken_read_is_tried_again_and_a_broken_post_is_not(api, send):
    api.faults += [("GET", 502, {}, "Bad Gateway"), ("POST", 502, {}, "Bad Gateway")]
    with pytest.raises(GitHubError, match="502 to POST"):
        send()
    assert [method for method, _ in api.requests].count("POST") == 1


def test_a_redirect_is_not_followed(api, send):
    api.faults += [("GET", 301, {"Location": f"{api.url}/elsewhere"}, "Moved Permanently")]
    with pytest.raises(GitHubError, match="301"):
        send()
    assert api.requests == [("GET", "/user")]


def test_a_read_that_keeps_breaking_is_given_up_after_growing_waits(api, send):
    api.faults += [("GET", 502, {}, "Bad Gateway")] * 5
    with pytest.raises(GitHubError, match="502 to GET"):
        send()
    assert (api.slept, len(api.requests)) == ([1, 2, 4], 4)
