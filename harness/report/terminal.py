"""Writes lines for people. Text from users, models and code under test stays text."""

import os
import re
import sys
import textwrap
from typing import TextIO

from rich.console import Console
from rich.prompt import Confirm, Prompt
from rich.status import Status
from rich.text import Text

from proofmill.harness.text import escape_unprintable

# What CI runners would obey at the start of a line, or anywhere in it.
_RUNNER_COMMANDS = re.compile(r"(?m)(^\s*:)(:)|(#)(#(?:vso)?\[)")
_NARROWEST = 30
STYLES = {
    "passed": "green",
    "failed": "bold red",
    "error": "bold red",
    "unresolved": "yellow",
    "not_run": "yellow",
    "not_applicable": "dim",
}


def inert(text: str) -> str:
    return _RUNNER_COMMANDS.sub(
        lambda m: f"{m[1] or m[3]} {m[2] or m[4]}", escape_unprintable(text)
    )


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader that leaves, such as `head`, neither ends the work nor changes the exit code."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


class Screen:
    def __init__(self, stream: TextIO) -> None:
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
        self._console = _Console(file=stream, soft_wrap=True, highlight=False)
        self.is_terminal = stream.isatty()
        self._status: Status | None = None

    @staticmethod
    def for_output(as_json: bool) -> "Screen":
        return Screen(sys.stderr if as_json else sys.stdout)

    def line(self, *parts: str | tuple[str, str]) -> None:
        """Each part is text, or text with its style."""
        styled = [(part, "") if isinstance(part, str) else part for part in parts]
        self._console.print(Text.assemble(*((inert(text), style) for text, style in styled)))

    def entry(self, *head: str | tuple[str, str], text: str) -> None:
        """On a terminal the text breaks between words, and stays to the right of its head."""
        indent = sum(len(part if isinstance(part, str) else part[0]) for part in head)
        lines, room = inert(text).split("\n"), self._console.width - indent
        if self.is_terminal and room >= _NARROWEST:
            wrap = textwrap.TextWrapper(room, break_long_words=False, break_on_hyphens=False).wrap
            lines = [piece for line in lines for piece in wrap(line) or [""]]
        self.line(*head, f"\n{' ' * indent}".join(lines))

    def runner_command(self, command: str) -> None:
        """The one way to write a line that a CI runner obeys. The caller has escaped it."""
        self._console.out(command)

    def confirm(self, question: str) -> bool:
        try:
            return Confirm.ask(question, console=self._console)
        except EOFError:
            return False

    def ask(self, question: str) -> str:
        try:
            return Prompt.ask(question, console=self._console)
        except EOFError:
            return ""

    def busy(self, text: str) -> None:
        """A live line at the foot of a terminal. Elsewhere the plain lines are enough."""
        if not self.is_terminal:
            return
        if self._status is None:
            self._status = self._console.status("")
            self._status.start()
        self._status.update(Text(inert(text), no_wrap=True, overflow="ellipsis"))

    def idle(self) -> None:
        if self._status is not None:
            self._status.stop()
            self._status = None
