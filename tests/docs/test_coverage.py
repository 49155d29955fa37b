"""Each code block of the manual is used by a test here, or is excused below."""

import shlex
import subprocess
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

import pytest
import typer

from proofmill.harness.cli.app import app

from .manual import BLOCKS, ROOT, USED

EXCUSED = {
    "README.md#install": "It installs the tool and runs these tests; see `make check-wheel`.",
    "CONTRIBUTING.md#set-up-and-test": "It runs these tests.",
    "hook.md#the-claude-code-plugin": "The thorough tests install it with the real Claude Code.",
    "concepts.md#concepts": "A diagram.",
    "measurements.md#*": "The methods of figures: long runs, some on other people's projects.",
}


def excused(pattern):
    return [name for name in BLOCKS if fnmatch(name, pattern)]


def test_no_block_goes_unused():
    for module in Path(__file__).parent.glob("test_*.py"):
        import_module(f".{module.stem}", __package__)
    assert sorted(BLOCKS.keys() - USED - {name for p in EXCUSED for name in excused(p)}) == []


@pytest.mark.parametrize("pattern", EXCUSED)
def test_excused_commands_at_least_parse_and_exist(pattern):
    blocks = [BLOCKS[name] for name in excused(pattern)]
    assert blocks
    commands = typer.main.get_command(app).commands
    for line in (line for block in blocks if block.language == "sh" for line in block.commands):
        match shlex.split(line, comments=True):
            case ["proofmill", name, *args]:
                commands[name].make_context(name, args)
            case ["make", *args]:
                subprocess.run(["make", "--dry-run", *args], cwd=ROOT, check=True)
            case ["python", script, *_] if script != "-m":
                assert (ROOT / script).exists()
