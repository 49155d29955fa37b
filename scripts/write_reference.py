"""Writes the manual's pages of commands and of codes from the source. Run `make reference`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from proofmill.evaluators.codes import Code
from proofmill.harness.cli.app import app

_FOLDER = Path(__file__).parents[1] / "docs/reference"
_NOTICE = "<!-- Written by `make reference`. Edit the source, not this page. -->"
_CODES_INTRODUCTION = """\
Each finding, check and note in [a result](results.md#json) has a `code`. Match on that, since a
message may be reworded, and a code is never renamed or reused. Later releases may add codes. A
check has the code of the first finding that decided its status."""
_GROUP_OR_CODE = re.compile(
    r'(?m)^\n    # (?P<group>[^:\n]+)|= "(?P<code>[\w-]+)"\n +"""(?P<meaning>.*)"""'
)


def _row(name: str, meaning: str) -> str:
    cells = [f"`{name}`", " ".join(meaning.split()).replace("*", r"\*")]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _command_lines(command: Any, name: str) -> Iterator[str]:
    """Yield what `--help` says of the command, and then of each command under it."""
    context = typer.Context(command, info_name=name)
    yield from ["", f"## {name}", "", command.help, "", "| Argument | Meaning |", "|---|---|"]
    for parameter in command.params:
        usage, meaning = parameter.get_help_record(context)
        if parameter.param_type_name == "argument":
            usage = usage.split()[0].strip("[].").upper()
        yield _row(usage, meaning)
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _command_lines(subcommand, f"{name} {word}")


def _code_lines() -> Iterator[str]:
    """Yield a table for each group of codes. Enums keep no docstrings, so the source is read."""
    yield from ["", _CODES_INTRODUCTION]
    for found in _GROUP_OR_CODE.finditer(inspect.getsource(Code)):
        if found["group"]:
            yield from ["", f"## {found['group']}", "", "| Code | Meaning |", "|---|---|"]
        else:
            yield _row(found["code"], found["meaning"])


def pages() -> dict[Path, str]:
    """Return the text of each generated page."""
    commands = _command_lines(typer.main.get_command(app), "proofmill")
    return {
        _FOLDER / "commands.md": "\n".join(["# Commands and flags", "", _NOTICE, *commands, ""]),
        _FOLDER / "codes.md": "\n".join(["# Codes", "", _NOTICE, *_code_lines(), ""]),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
