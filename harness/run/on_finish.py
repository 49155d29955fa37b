"""`on_finish`: tells a person how a run ended. Nothing that happens here changes the outcome."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from proofmill.harness.record.store import RunRecord

SECONDS = 60
_QUOTED_BYTES = 1000
# Costs next to nothing while it waits. Its input ends without "told" only if we are killed.
_WATCH = f"""\
import sys
lines = sys.stdin.buffer.readlines()
if len(lines) == 1:
    from {__name__} import tell_of_a_kill
    tell_of_a_kill(lines[0])
"""


class FinishHook:
    """Only the commands that a person starts hold one, so `pr` and `bench` never tell anyone."""

    def __init__(self) -> None:
        self._command: str | None = None
        self._known: dict[str, str] = {}
        self._watcher: subprocess.Popen[bytes] | None = None

    def expect(
        self,
        callers: Sequence[dict[str, Any] | None],
        base: dict[str, Any] | None,
        record: RunRecord,
    ) -> None:
        """Takes the command from the caller's own settings or the base's, and from nowhere else."""
        layers = [layer for layer in (*callers, base) if layer and "on_finish" in layer]
        if not layers or not (layers[0]["on_finish"] or "").strip():
            return
        self._command = layers[0]["on_finish"]
        self._known = {"run": record.name, "record": str(record.folder)}
        if layers[0] is base:
            record.announce(f"The repository's on_finish will run on this machine: {self._command}")
        with suppress(OSError):
            self._watcher = subprocess.Popen(
                [sys.executable, "-P", "-c", _WATCH],  # -P: import nothing from the project.
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self._to_watcher([self._command, str(record.folder)])

    def _to_watcher(self, message: object) -> None:
        if self._watcher and self._watcher.stdin:
            with suppress(OSError):
                self._watcher.stdin.write(f"{json.dumps(message)}\n".encode())

    def send(self, document: object, warn: Callable[[str], None]) -> None:
        if self._watcher:
            self._to_watcher("told")
            with self._watcher:  # Closes its input, and waits for it.
                pass
        if self._command and isinstance(document, dict):
            # An ending that came about outside the run does not know the run's name.
            is_nameless = not document.get("run") and Path(self._known["record"]).exists()
            if trouble := deliver(self._command, document | (self._known if is_nameless else {})):
                warn(f"on_finish {trouble}")


def deliver(command: str, document: object, seconds: float = SECONDS) -> str | None:
    """What went wrong, if anything. Files stand in for pipes, which its children could hold."""
    try:
        with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as errors:
            source.write(f"{json.dumps(document, indent=2)}\n".encode())
            source.seek(0)
            process = subprocess.Popen(
                command,
                shell=True,
                stdin=source,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,
            )
            ending = _wait(process, seconds)
            errors.seek(0)
            said = errors.read(_QUOTED_BYTES).decode(errors="replace")
            return ending and f"{ending}. {said}".strip()
    except (OSError, ValueError) as error:
        return f"could not be run: {error}"


def _wait(process: subprocess.Popen[bytes], seconds: float) -> str | None:
    try:
        return f"exited with status {status}" if (status := process.wait(seconds)) else None
    except (subprocess.TimeoutExpired, KeyboardInterrupt) as cause:
        if sys.platform != "win32":
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
        is_late = isinstance(cause, subprocess.TimeoutExpired)
        return f"was stopped after {seconds:g} s" if is_late else "was interrupted"


def tell_of_a_kill(line: bytes) -> None:
    from proofmill.harness.record.result import Result
    from proofmill.harness.report.stored_run import load_run

    command, folder = json.loads(line)
    result = Result(outcome="unresolved", stop="interrupted", run=Path(folder).name, record=folder)
    with suppress(Exception):
        result = load_run(Path(folder)).result
    deliver(command, result.model_dump(mode="json"))
