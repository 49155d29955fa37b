"""The one place where errors become messages and exit codes."""

import json
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from typing import NoReturn

from proofmill.harness.cli.screen import Screen
from proofmill.harness.errors import BAD_INPUT, BREAKDOWNS
from proofmill.harness.record.result import Exit, Result


def finish(as_json: bool, command: Callable[[Screen], tuple[int, object]]) -> NoReturn:
    """`command` returns its exit code, and the document that --json prints."""
    screen = Screen.for_output(as_json)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        code, document = command(screen)
    except (Exception, KeyboardInterrupt) as error:
        screen.idle()
        code, message, document = _explain(error)
        Screen(sys.stderr).line(("proofmill: ", "bold red"), message)
    screen.idle()
    if as_json:
        print(json.dumps(document, indent=2))
    sys.exit(code)


def _explain(error: BaseException) -> tuple[int, str, object]:
    if isinstance(error, BAD_INPUT):
        return Exit.USAGE, str(error), {"version": 1, "outcome": None, "error": str(error)}
    if isinstance(error, KeyboardInterrupt):
        result = Result(outcome="unresolved", stop="interrupted")
        return result.exit_code, "interrupted", result.model_dump(mode="json")
    message = str(error) if isinstance(error, BREAKDOWNS) else _own_fault(error)
    result = Result(outcome="error", stop="error", error=message)
    return result.exit_code, message, result.model_dump(mode="json")


def _own_fault(error: BaseException) -> str:
    with tempfile.NamedTemporaryFile(prefix="proofmill-", suffix=".log", delete=False) as log:
        log.write("".join(traceback.format_exception(error)).encode(errors="replace"))
    return f"A fault in proofmill itself ({error!r:.300}). Please report it, with {log.name}"
