"""Ctrl-C during an evaluation."""

import json
from pathlib import Path
from unittest import mock

import pytest
from typer.testing import CliRunner

from proofmill.harness.cli.app import app
from proofmill.harness.record.run_context import RunContext
from support.backends import quickest
from support.pulls import BREAKS


@pytest.mark.parametrize("command", ["check", "pr"])
def test_the_command_still_ends_with_the_summary_and_the_report(open_pull, monkeypatch, command):
    monkeypatch.setattr(RunContext, "evaluate", mock.Mock(side_effect=KeyboardInterrupt))
    job = open_pull().push(BREAKS).job().enter(monkeypatch)
    arguments = [command, "--json", "--repo", str(job.workspace), "--sandbox", quickest()]

    with mock.patch("signal.signal"):  # The command's handlers must not outlive it.
        done = CliRunner().invoke(app, arguments)

    result = json.loads(done.stdout)
    assert (done.exit_code, result["stop"]) == (130, "interrupted")
    assert f"Report: {Path(result['record'], 'report.html')}" in done.stderr
    if command == "pr":
        assert job.outputs["outcome"] == "unresolved"
