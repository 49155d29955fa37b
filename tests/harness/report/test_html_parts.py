"""The pieces of a report that compute something: excerpts, diffs and the timeline."""

from datetime import UTC, datetime, timedelta

import pytest

from proofmill.evaluators.verdict import Check, Finding, Verdict
from proofmill.harness.record import events
from proofmill.harness.record.result import TaskResult
from proofmill.harness.report.html.diffs import read_diff
from proofmill.harness.report.html.iterations_and_cost_from_events import Timeline
from proofmill.harness.report.html.size_limits import excerpt, html_size
from proofmill.harness.report.redact_hidden_checks import Redaction
from proofmill.harness.report.stored_run import RecordFiles
from support.repos import git, make_repo, write


@pytest.mark.parametrize("character", ["a", '"', "\x1b", "\u202e", "\udc80", "🫖"])
def test_an_excerpt_fits_its_room_once_escaped(character):
    shown = excerpt(f"head{character * 5000}tail", 1000)
    head, left_out, tail = shown.split(" ")[0], shown.split(" ")[2], shown.split(" ")[-1]
    assert (head[:4], tail[-4:]) == ("head", "tail")
    assert 900 < html_size(head + tail) <= 1000
    assert len(head) + int(left_out.replace(",", "")) + len(tail) == 5008


def test_a_diff_names_each_kind_of_change(tmp_path):
    base = {"a b.sql": "-- old\nsame\n", "gone": "1\n", "moved": "stays\n" * 9}
    repo = make_repo(tmp_path / "repo", base)
    changes = {"a b.sql": "++ new\nsame\n", "gone": None, "moved": None, "there": base["moved"]}
    write(repo, changes | {"lib/b/logo": b"\0\1", "test_secret.py": "77731\n"})
    git(repo, "add", "-A")
    (tmp_path / "d.diff").write_text(git(repo, "diff", "--cached", "-M"))
    redaction = Redaction(is_active=True, hidden_files=frozenset({"test_secret.py"}))

    diff = read_diff(RecordFiles(tmp_path), "d.diff", 100_000, redaction)

    patches = [file.patch for file in diff.files]
    assert [(p.path, p.change, p.added, p.removed, p.is_withheld) for p in patches] == [
        ("a b.sql", "", 1, 1, False),
        ("gone", "deleted file", 0, 1, False),
        ("lib/b/logo", "new file, Binary file", 0, 0, False),
        ("test_secret.py", "new file", 1, 0, True),
        ("there", "renamed from moved", 0, 0, False),
    ]
    assert diff.files[0].blocks[1:] == [
        ("removed", "--- old"),
        ("added", "+++ new"),
        ("same", " same"),
    ]
    assert diff.files[3].blocks == []


def test_time_goes_to_the_role_at_work_and_a_pause_to_nobody():
    def started():
        return events.Started(run="r", command="run", proofmill="0", base=None, sandbox="none")

    def begun(number):
        return events.IterationStarted(task="a", number=1, tasks=1, iteration=number, cap=5)

    made = events.Attempted(commit="c1", tree="t", diff="d", files=1, left_out={})
    check, finding = Check(key="k", status="failed", summary=""), Finding(check="k", message="m")
    verdict = Verdict(outcome="failed", checks=[check], findings=[finding])
    story = {
        0: started(),
        1: events.Prompted(role="planner", text="spec"),
        11: events.PlanLocked(revision=1, digest="", file="", title=None, checklists={}),
        12: begun(1),
        42: made,
        5000: started(),
        5002: begun(1),
        5007: events.Evaluated(tree="t", plan_revision=1, verdict=verdict),
        5008: events.Critiqued(text="Fix k."),
        5009: begun(2),
        5029: made.model_copy(update={"commit": "c2"}),
        5030: events.Repeated(tree="t"),
        5031: events.TaskEnded(task=TaskResult(key="a"), commit="c"),
    }
    zero = datetime(2027, 1, 1, tzinfo=UTC)

    timeline = Timeline(
        event.model_copy(update={"time": zero + timedelta(seconds=second)})
        for second, event in story.items()
    )

    seconds = {role: cost.seconds for role, cost in timeline.cost_by_role.items()}
    assert seconds == {"planner": 10, "generator": 50, "evaluator": 6, "set-up": 7}
    assert [(i.cost.seconds, i.critique, i.repeats, i.is_kept) for i in timeline.iterations] == [
        (35, "Fix k.", None, False),
        (21, None, 1, True),
    ]


def test_an_event_goes_to_the_iteration_of_its_own_task():
    failed = Verdict(outcome="failed", findings=[Finding(check="k", message="m")])
    story = [events.Started(run="r", command="run", proofmill="0", base=None, sandbox="none")]
    for task in ("a", "b"):
        story.append(events.IterationStarted(task=task, number=1, tasks=2, iteration=1, cap=5))
    for task, verdict in (("a", failed), ("b", Verdict(outcome="passed"))):
        story += [
            events.Attempted(task=task, commit=task, tree=task, diff="d", files=1, left_out={}),
            events.Evaluated(task=task, tree=task, plan_revision=1, verdict=verdict),
        ]
    story.append(events.Critiqued(task="a", text="Fix k."))

    first, second = Timeline(story).iterations

    assert (first.attempts[0].commit, second.attempts[0].commit) == ("a", "b")
    assert (first.verdict.outcome, second.verdict.outcome) == ("failed", "passed")
    assert (first.critique, second.critique) == ("Fix k.", None)
