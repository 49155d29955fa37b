"""Turn what unittest says about a test into the fields of one `result` event."""

from __future__ import annotations

import re
import traceback
import unittest
from typing import Any

from ...python.inside.report import shorten

Fields = dict[str, Any]

_LAST_FRAME = re.compile(r'(?s).*^  File "[^\n]*\n(?:  [^\n]*\n)*', re.MULTILINE)


def failed(message: str, detail: str = "") -> Fields:
    return {"outcome": "failed", "message": shorten(message, 400), "detail": shorten(detail, 3600)}


def skipped(reason: object, *, expected_failure: bool = False) -> Fields:
    message = shorten(str(reason).strip(), 300)
    return {"outcome": "skipped", "message": message, "expected_failure": expected_failure}


def describe_error(result: Any, test: Any, error: Any) -> Fields:
    """Describe an exception, given as `sys.exc_info` gives it."""
    try:
        message = _exception_text(error[1])
        detail = unittest.TestResult._exc_info_to_string(result, error, test)  # type: ignore[attr-defined]
    except Exception:  # Frameworks that build on unittest have their own kinds of error and result.
        message = detail = str(error)
    if hasattr(test, "_dt_test"):
        message = _doctest_summary(message)
    return failed(message, detail)


def describe_stand_in(test: Any) -> Fields:
    """Describe why the loader could not load a module."""
    error = vars(test).get("_exception")
    if error is None:
        return skipped(getattr(getattr(test, test._testMethodName), "__unittest_skip_why__", ""))
    # The loader puts the traceback of a failed import into the message of another exception.
    text = str(error)
    frames = _LAST_FRAME.match(text)
    if frames:
        return failed(text[frames.end() :].strip(), text)
    detail = traceback.format_exception(type(error), error, error.__traceback__)
    return failed(_exception_text(error), "".join(detail))


def _exception_text(error: BaseException) -> str:
    lines = traceback.format_exception_only(type(error), error)
    if isinstance(error, SyntaxError):
        return lines[-1].strip()
    return "".join(lines).strip()


def _doctest_summary(message: str) -> str:
    """Leave out the lines that say where a doctest stands, which change when it moves."""
    lines = [line.strip() for line in message.splitlines()]
    return " ".join(line for line in lines if line.strip("-") and not line.startswith('File "'))
