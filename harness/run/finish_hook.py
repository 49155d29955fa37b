"""Calls the `on_finish` command when a run ends.

The outcome is settled by then, and nothing here can change it.
"""

import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from proofmill.harness.config import SettingsLayers
from proofmill.harness.record.result import Result
from proofmill.harness.record.store import RunRecord
from proofmill.harness.report.stored_run import load_run

logger = logging.getLogger(__name__)

_HOOK_SECONDS = 60
_MAX_QUOTED_BYTES = 1000
# The watcher reads one line when the run starts, and a second when the run ends in order. If its
# input closes after the first, the run was killed. It imports nothing until then, to stay small.
_WATCHER_PROGRAM = f"""\
import sys
lines = sys.stdin.buffer.readlines()
if len(lines) == 1:
    from {__name__} import report_killed_run
    report_killed_run(lines[0])
"""


class FinishHook:
    """Runs the `on_finish` command with the result, even if the run is killed.

    Only `run` and `resume` on the command line have one, so `pr` and `bench` never call it.
    """

    def __init__(self) -> None:
        self._command: str | None = None
        self._record_folder = Path()
        self._watcher: subprocess.Popen[bytes] | None = None

    def arm(self, layers: SettingsLayers, record: RunRecord) -> None:
        """Find the command, and start a watcher that calls it if this process is killed.

        The command comes from the caller's own settings or from the base's, and nowhere else.
        """
        command = layers.from_caller.get("on_finish")
        is_from_base = command is None
        if is_from_base and layers.base:
            command = layers.base.get("on_finish")
        if not command or not command.strip():
            return
        self._command = command
        self._record_folder = record.folder
        if is_from_base:
            record.announce(f"The repository's on_finish will run on this machine: {command}")
        with suppress(OSError):
            self._watcher = subprocess.Popen(
                # -P: import nothing from the project.
                [sys.executable, "-P", "-c", _WATCHER_PROGRAM],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self._tell_watcher([command, str(record.folder)])

    def call(self, document: object, warn: Callable[[str], None]) -> None:
        """Stop the watcher, and run the command with the JSON document on its standard input."""
        if self._watcher:
            self._tell_watcher("ended")
            with self._watcher:  # This closes its input, and waits for it to exit.
                pass
        if self._command is None or not isinstance(document, dict):
            return
        # The document for an error that was raised outside the run does not name the run.
        if not document.get("run") and self._record_folder.exists():
            folder = self._record_folder
            document = document | {"run": folder.name, "record": str(folder)}
        problem = run_on_finish(self._command, document)
        if problem:
            warn(f"on_finish {problem}")

    def _tell_watcher(self, message: object) -> None:
        if self._watcher and self._watcher.stdin:
            with suppress(OSError):
                self._watcher.stdin.write(f"{json.dumps(message)}\n".encode())


def report_killed_run(line: bytes) -> None:
    """Run the hook for a run that was killed. The watcher process calls this."""
    command, folder = json.loads(line)
    result = Result(outcome="unresolved", stop="interrupted", run=Path(folder).name, record=folder)
    with suppress(Exception):
        result = load_run(Path(folder)).result
    run_on_finish(command, result.model_dump(mode="json"))


def run_on_finish(command: str, document: object, seconds: float = _HOOK_SECONDS) -> str | None:
    """Run a shell command with a JSON document as its input. Return what went wrong, if anything.

    Files take the place of pipes, which the command's children could hold open.
    """
    logger.info("Running on_finish")  # The command itself often holds a token.
    try:
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stderr:
            stdin.write(f"{json.dumps(document, indent=2)}\n".encode())
            stdin.seek(0)
            process = subprocess.Popen(
                command,
                shell=True,
                stdin=stdin,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                start_new_session=True,
            )
            problem = _wait_for(process, seconds)
            if problem is None:
                return None
            stderr.seek(0)
            printed = stderr.read(_MAX_QUOTED_BYTES).decode(errors="replace")
            return f"{problem}. {printed}".strip()
    except (OSError, ValueError) as error:
        return f"could not be run: {error}"


def _wait_for(process: subprocess.Popen[bytes], seconds: float) -> str | None:
    """Wait for the hook to end. Return how it failed, if it did."""
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        _kill_group(process)
        return f"was stopped after {seconds:g} s"
    except KeyboardInterrupt:
        _kill_group(process)
        return "was interrupted"
    if status != 0:
        return f"exited with status {status}"
    return None


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    if sys.platform != "win32":
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
