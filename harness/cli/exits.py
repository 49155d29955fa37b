"""Runs a command to its exit: errors and signals become messages, JSON and exit codes here."""

import json
import logging
import math
import re
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

from proofmill.harness.errors import (
    INFRASTRUCTURE_ERRORS,
    INPUT_ERRORS,
    describe_bug,
    describe_error,
)
from proofmill.harness.interrupts import ending_signals, interrupt_on
from proofmill.harness.record.result import ExitCode, Result
from proofmill.harness.report.safe_terminal_writer import Screen

if TYPE_CHECKING:  # Only `run` and `resume` need it, and it loads the HTML report.
    from proofmill.harness.run.finish_hook import FinishHook

logger = logging.getLogger(__name__)

_REPEATED_SIGNAL_SECONDS = 2


def finish(
    as_json: bool,
    command: Callable[[Screen], tuple[int, object]],
    on_finish: "FinishHook | None" = None,
) -> NoReturn:
    """Run a command, and exit. It returns its exit code and the document that --json prints."""
    screen = Screen.for_output(as_json)
    _interrupt_on_signals()
    message = None
    try:
        code, document = command(screen)
    except (Exception, KeyboardInterrupt) as error:
        code, message, document = _describe_failure(error)
    logger.debug("Exit code: %d", code)

    # The outcome is settled. Neither Ctrl-C nor a terminal that has closed may change it.
    with suppress(OSError, KeyboardInterrupt):
        screen.idle()
        if message is not None:
            _print_error(message)
    try:
        if as_json:
            print_document(document)
    finally:
        if on_finish:
            with suppress(OSError, KeyboardInterrupt):
                on_finish.call(document, _print_error)
    sys.exit(code)


def finish_with(error: BaseException, as_json: bool) -> NoReturn:
    """Exit as if a command had raised this error."""

    def command(screen: Screen) -> NoReturn:
        raise error

    finish(as_json, command)


def print_document(document: object) -> None:
    """Print a JSON document to standard output."""
    text = json.dumps(document, indent=2)
    # A CI runner obeys `##[` anywhere in a line. Escaped, it is the same JSON.
    print(re.sub(r"#(#(?:vso)?\[)", r"\\u0023\1", text), flush=True)


def usage_error_document(message: str) -> object:
    """Return the JSON document for bad input."""
    return {"version": 1, "outcome": None, "error": message}


def _print_error(message: str) -> None:
    Screen(sys.stderr).line(("proofmill: ", "bold red"), message)


def _describe_failure(error: BaseException) -> tuple[int, str, object]:
    """Return the exit code, the message and the JSON document for an error that ended a command."""
    if isinstance(error, INPUT_ERRORS):
        return ExitCode.USAGE, str(error), usage_error_document(str(error))
    if isinstance(error, KeyboardInterrupt):
        result = Result(outcome="unresolved", stop="interrupted")
        return result.exit_code, "interrupted", result.model_dump(mode="json")
    if isinstance(error, INFRASTRUCTURE_ERRORS):
        message = describe_error(error)
    else:
        message = _report_bug(error)
    result = Result(outcome="error", stop="error", error=message)
    return result.exit_code, message, result.model_dump(mode="json")


def _report_bug(error: BaseException) -> str:
    """Save the traceback of an unexpected error to a file, and return a message that names it."""
    message = describe_bug(error)
    try:
        with tempfile.NamedTemporaryFile(prefix="proofmill-", suffix=".log", delete=False) as log:
            log.write("".join(traceback.format_exception(error)).encode(errors="replace"))
    except OSError:
        return f"{message}."
    return f"{message}, with {log.name}"


def _interrupt_on_signals() -> None:
    """Raise KeyboardInterrupt on SIGINT, SIGTERM and SIGHUP, unless the signal is being ignored.

    Wrappers such as `timeout` deliver one signal twice. The second must not cut the clean-up short.
    """
    last_interrupt = -math.inf

    def is_new() -> bool:
        nonlocal last_interrupt
        if time.monotonic() - last_interrupt <= _REPEATED_SIGNAL_SECONDS:
            return False
        last_interrupt = time.monotonic()
        return True

    numbers = [each for each in ending_signals() if signal.getsignal(each) != signal.SIG_IGN]
    interrupt_on(numbers, is_new)
