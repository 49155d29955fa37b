"""The one place where errors become messages and exit codes."""

import io
import json
import math
import os
import re
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, TextIO

from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, INPUT_ERRORS, describe_error
from proofmill.harness.record.result import ExitCode, Result
from proofmill.harness.report.terminal import Screen
from proofmill.harness.run.on_finish import FinishHook

_ECHO_SECONDS = 2


def finish(
    as_json: bool, command: Callable[[Screen], tuple[int, object]], notice: FinishHook | None = None
) -> NoReturn:
    """`command` returns its exit code, and the document that --json prints."""
    sys.stdout, sys.stderr = _outliving(sys.stdout), _outliving(sys.stderr)
    screen = Screen.for_output(as_json)
    _interrupt_on_signals()
    message = None
    try:
        code, document = command(screen)
    except (Exception, KeyboardInterrupt) as error:
        code, message, document = _ending_of(error)
    # The outcome is settled. Neither Ctrl-C nor a terminal that has closed may change it.
    with suppress(OSError, KeyboardInterrupt):
        screen.idle()
        if message is not None:
            _complain(message)
    try:
        if as_json:
            print_document(document)
    finally:
        with suppress(OSError, KeyboardInterrupt):
            if notice:
                notice.send(document, _complain)
    sys.exit(code)


def _complain(message: str) -> None:
    Screen(sys.stderr).line(("proofmill: ", "bold red"), message)


def print_document(document: object) -> None:
    # A CI runner obeys `##[` anywhere in a line. Escaped, it is the same JSON.
    print(re.sub(r"#(#(?:vso)?\[)", r"\\u0023\1", json.dumps(document, indent=2)), flush=True)


def refusal(message: str) -> object:
    return {"version": 1, "outcome": None, "error": message}


class _Terminal(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _outliving(stream: TextIO) -> TextIO:
    """Once a terminal has closed, each write to it fails. That must not end the work."""
    if os.name != "posix" or not (stream and stream.isatty()):
        return stream
    terminal = io.BufferedWriter(_Terminal(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(terminal, stream.encoding, stream.errors, line_buffering=True)


def _interrupt_on_signals() -> None:
    """Wrappers such as `timeout` deliver one signal twice. The echo must not cut the clean-up."""
    last = -math.inf

    def interrupt(number: int, frame: object) -> None:
        nonlocal last
        if time.monotonic() - last > _ECHO_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)


def _ending_of(error: BaseException) -> tuple[int, str, object]:
    if isinstance(error, INPUT_ERRORS):
        return ExitCode.USAGE, str(error), refusal(str(error))
    if isinstance(error, KeyboardInterrupt):
        result = Result(outcome="unresolved", stop="interrupted")
        return result.exit_code, "interrupted", result.model_dump(mode="json")
    message = (
        describe_error(error) if isinstance(error, INFRASTRUCTURE_ERRORS) else _own_fault(error)
    )
    result = Result(outcome="error", stop="error", error=message)
    return result.exit_code, message, result.model_dump(mode="json")


def _own_fault(error: BaseException) -> str:
    with tempfile.NamedTemporaryFile(prefix="proofmill-", suffix=".log", delete=False) as log:
        log.write("".join(traceback.format_exception(error)).encode(errors="replace"))
    return f"A fault in proofmill itself ({error!r:.300}). Please report it, with {log.name}"
