"""Writing to a terminal or a CI log."""

import io
import os
import re
from pathlib import Path

from proofmill.harness.report.safe_terminal_writer import Screen

TEXT = "one two three four five six seven eight nine ten"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_only_a_terminal_gets_wrapped_lines(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    terminal, file = Terminal(), io.StringIO()

    for stream in (terminal, file):
        Screen(stream).entry("  - ", text=TEXT)

    shown = re.sub(r"\x1b\[[\d;]*m", "", terminal.getvalue())
    assert shown == "  - one two three four five six seven\n    eight nine ten\n"
    assert file.getvalue() == f"  - {TEXT}\n"


def test_a_reader_that_leaves_does_not_end_the_work():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        screen = Screen(pipe)
        screen.line("first")
        screen.line("second")

        assert os.path.samestat(os.fstat(writer), Path(os.devnull).stat())


def test_text_cannot_become_a_command_for_a_ci_runner():
    log = io.StringIO()
    Screen(log).line("::error::a\n  ::stop b::c ##[group] ###vso[task] \x1b[2J")
    assert log.getvalue() == ": :error::a\n  : :stop b::c # #[group] ## #vso[task] \\x1b[2J\n"
