from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import pytest

from tally.cli import main

EXAMPLE = Path(__file__).parents[1] / "examples" / "home.journal"


@pytest.fixture
def tally(tmp_path, capsys):
    """Runs a command line on the given journal text, or else on the example."""

    def run(command, journal=None):
        path = EXAMPLE
        if journal is not None:
            path = tmp_path / "main.journal"
            path.write_text(dedent(journal).lstrip("\n"), "utf-8")
        try:
            status = main(["-f", str(path), *command.split()])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, lines=out.splitlines(), error=err)

    return run
