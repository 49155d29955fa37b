"""A real shell, into which a block's commands are typed as a reader would type them."""

import os
import re
import select
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from support.backends import quickest
from support.repos import PROOFMILL

_PATIENCE = 540
_IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Reader"), ("EMAIL", "reader@example.invalid"))
}


class Terminal:
    """`blanks` maps what a reader must fill in, such as RUN, to its text or a function for it."""

    def __init__(self, scratch):
        self.blanks = {"RUN": self.newest_run}
        self._output = scratch / "terminal.log"
        variables = {
            "PATH": f"{Path(PROOFMILL).parent}{os.pathsep}{os.environ['PATH']}",
            "PROOFMILL_SANDBOX": quickest(),
            "TMPDIR": str(scratch),
        }
        self._shell = subprocess.Popen(
            ["bash", "--noprofile", "--norc"],
            cwd=scratch,
            env=os.environ | _IDENTITY | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def close(self):
        with self._shell, suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)

    def enter(self, line, code=0):
        """Returns all that the line printed."""
        output = shlex.quote(str(self._output))
        print(f"{{ {line}\n}} </dev/null >{output} 2>&1; echo $?", file=self._shell.stdin)
        self._shell.stdin.flush()
        assert select.select([self._shell.stdout], [], [], _PATIENCE)[0], f"{line} never ended"
        ended, printed = self._shell.stdout.readline(), self._output.read_text()
        self._output.unlink()  # A background job may still hold it.
        print(f"$ {line}\n{printed}")
        assert ended == f"{code}\n", line
        assert "Traceback (most recent call last)" not in printed
        return printed

    def type(self, block, codes=None):
        """`codes` has the exit code of each `proofmill` line. By default, all lines give 0."""
        assert block.language == "sh"
        left, printed = list(codes or ()), ""
        for line in block.commands:
            code = left.pop(0) if codes and line.startswith("proofmill ") else 0
            printed += self.enter(self._filled(line), code)
        assert left == []
        return printed

    def _filled(self, line):
        for blank, value in self.blanks.items():
            pattern = rf"(?<!\w){re.escape(blank)}(?!\w)"
            if re.search(pattern, line.partition("  #")[0]):
                line = re.sub(pattern, value() if callable(value) else value, line)
        return line

    def cd(self, folder):
        self.enter(f"cd {shlex.quote(str(folder))}")

    def export(self, variables):
        self.enter(shlex.join(["export", *(f"{k}={v}" for k, v in variables.items())]))

    @property
    def folder(self):
        return Path(self.enter("pwd").strip())

    def newest_run(self):
        records = self.folder.glob(".git/proofmill/runs/*/events.jsonl")
        return max(records, key=lambda events: events.stat().st_mtime_ns).parent.name

    def assert_shows(self, printed, sample):
        """The sample's lines were printed, whole and in that order."""
        lines = (line.rstrip() for line in printed.splitlines())
        for line in filter(None, sample.text.splitlines()):
            assert self._filled(line) in lines, line
