"""Ctrl-C while a verdict is being reached."""

import io
from pathlib import Path

import pytest

from proofmill.harness.ci import evaluate
from proofmill.harness.cli import check as check_command
from proofmill.harness.cli import pull_commands
from proofmill.harness.config import Options
from proofmill.harness.report.terminal import Screen
from proofmill.harness.run import check
from support.backends import quickest
from support.pulls import BREAKS


@pytest.mark.parametrize("name", ["check", "pr"])
def test_it_still_ends_with_the_summary_and_the_report(open_pull, monkeypatch, name):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(check, "evaluate", interrupt)
    monkeypatch.setattr(evaluate, "assess", interrupt)
    job = open_pull().push(BREAKS).job().enter(monkeypatch)
    request, said = Options(job.workspace, flags={"sandbox": quickest()}), io.StringIO()
    if name == "check":
        code, result = check_command.check(Screen(said), request, None, None)
    else:
        no_agent = (None, None, False, [])
        code, result = pull_commands.pr(Screen(said), request, None, job.out, False, no_agent)
        assert job.outputs["outcome"] == "unresolved"
    assert (code, result["stop"]) == (130, "interrupted")
    assert f"Report: {Path(result['record'], 'report.html')}" in said.getvalue()
