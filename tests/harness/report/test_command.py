"""`proofmill report`, and the report that every run leaves."""

import json
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from proofmill.harness.record.store import runs_folder
from proofmill.harness.report.html import page
from support.repos import check, proofmill
from support.runs import command, plan_of, run_plan, task

pytestmark = pytest.mark.xdist_group("report")


def copy_record_into(repo, ran):
    folder = shutil.copytree(ran["record"], runs_folder(repo / ".git") / ran["run"])
    (folder / "report.html").unlink()
    return folder


def test_the_summary_names_the_report_and_the_command_makes_the_same_one(passed, repo):
    original = Path(passed["record"], "report.html")
    assert f"\nReport: {original}\n" in passed.said
    folder = copy_record_into(repo, passed)

    done = proofmill(repo, "report")

    assert (done.returncode, done.stdout) == (0, f"Report: {folder / 'report.html'}\n")
    assert (folder / "report.html").read_bytes() == original.read_bytes()


def test_a_run_is_chosen_by_its_branch_and_written_elsewhere(passed, unresolved, repo, tmp_path):
    folder = copy_record_into(repo, passed)
    copy_record_into(repo, unresolved)
    flags = ["--repo", repo, "--out", "mine.html", "--with-hidden"]

    ran = command(tmp_path, "report", passed["branch"], *flags)

    assert (ran.code, ran["run"], ran["outcome"]) == (0, passed["run"], "passed")
    assert "77731" in (tmp_path / "mine.html").read_text("utf-8")
    assert ran["report"] == str(tmp_path / "mine.html")
    assert not (folder / "report.html").exists()


def test_the_default_is_the_newest_run_even_while_it_runs(passed, unresolved, repo):
    older, newer = sorted((passed, unresolved), key=lambda ran: ran.events("started")[0].time)
    events = (folder := copy_record_into(repo, newer)) / "events.jsonl"
    copy_record_into(repo, older)
    events.write_text("".join(events.read_text().splitlines(keepends=True)[:-2]))

    with FileLock(folder / "lock"):
        ran = command(repo, "report")

    assert (ran.code, ran["run"], ran["running"]) == (0, newer["run"], True)
    assert "<title>Running: " in Path(ran["report"]).read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["../other"], "has no run named '../other'"),
        (["--out", "."], ". is a folder"),
        (["--out", "no/such.html"], "is in a folder that does not exist"),
        (["--out", ".git/proofmill/runs/a.html"], "is inside a run's record"),
        (["--with-hidden"], "--with-hidden needs --out FILE"),
    ],
)
def test_bad_input_is_refused(arguments, message, unresolved, repo):
    copy_record_into(repo, unresolved)
    ran = command(repo, "report", *arguments)
    assert (ran.code, ran["outcome"]) == (2, None)
    assert message in ran["error"]


def test_no_run_and_a_damaged_one_are_refused(unresolved, repo):
    assert "has no runs yet" in command(repo, "report")["error"]
    (copy_record_into(repo, unresolved) / "events.jsonl").write_text("[]\n")
    ran = command(repo, "report")
    assert ran.code == 2
    assert "is damaged" in ran["error"]


def test_a_run_that_breaks_has_a_report_and_resume_replaces_it(repo):
    agent = 'test "$READY" = yes && touch a'
    flags = ["--agent-env", "READY"]
    broken = run_plan(repo, plan_of(task("a")), agent, *flags, env={"READY": "no"})
    report = Path(broken["record"], "report.html")
    assert "<title>Error: " in report.read_text("utf-8")
    assert f"proofmill resume {broken['run']}" in report.read_text("utf-8")

    assert command(repo, "resume", broken["run"], env={"READY": "yes"}).code == 0

    assert "<title>Passed: " in report.read_text("utf-8")
    assert report.read_text("utf-8").count('class="row iteration"') == 1


@pytest.mark.parametrize("error", [OSError, RuntimeError, KeyboardInterrupt])
def test_a_report_that_cannot_be_written_changes_no_outcome(error, repo, monkeypatch):
    def fail(run):
        raise error

    monkeypatch.setattr(page, "render_page", fail)
    (repo / "a").touch()

    result = check(repo, plan_of(task("a")))

    assert (result.outcome, result.stop) == ("passed", "done")
    assert json.loads(Path(result.record, "result.json").read_text())["outcome"] == "passed"
    assert list(Path(result.record).glob("*report*")) == []
