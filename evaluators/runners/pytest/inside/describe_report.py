"""Turn one of pytest's reports into the fields of an event."""

from __future__ import annotations

import re
from typing import Any

from ...python.inside.report import shorten

_FRAME_LINE = re.compile(r"(?m)^\S.*?:\d+: ")
_FRAMES_AT_EACH_END = 20


def describe_skip(report: Any) -> dict[str, Any]:
    expected_failure = not isinstance(report.longrepr, (tuple, list))
    if expected_failure:
        reason = f"xfail {getattr(report, 'wasxfail', '')}"
    else:
        reason = report.longrepr[2].removeprefix("Skipped: ")
    message = shorten(reason.strip(), 300)
    return {"outcome": "skipped", "message": message, "expected_failure": expected_failure}


def describe_failure(report: Any, *, in_detail: bool) -> dict[str, Any]:
    text = report.longreprtext
    frames = _FRAME_LINE.findall(text)
    del frames[_FRAMES_AT_EACH_END:-_FRAMES_AT_EACH_END]
    fields = {
        "outcome": "failed",
        "message": shorten(_failure_message(report, text), 400),
        "frames": "\n".join(shorten(frame, 300) for frame in frames),
        "in_setup": report.when == "setup",
    }
    if in_detail:
        fields["detail"] = _failure_detail(report, text)
    return fields


def subtest_name(report: Any) -> str:
    """Return a subtest's message and parameters, under pytest 9 and under pytest-subtests."""
    message = getattr(report.context, "msg", None)
    parameters = getattr(report.context, "kwargs", None)
    try:
        return shorten(" ".join(str(part) for part in (message, parameters) if part), 200)
    except Exception:  # A parameter cannot be printed.
        return ""


def _failure_message(report: Any, text: str) -> str:
    """Return the lines that best say why a test failed."""
    lines = text.strip().splitlines()
    errors = [line[1:].strip() for line in lines if line.startswith("E ")]
    for error in errors:
        if error.startswith("fixture '"):
            return error
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash is not None and getattr(crash, "message", None):
        return str(crash.message)
    if errors and report.when != "collect":
        # A forked test's traceback arrives as text. Its last block of errors is the message.
        last_block = re.findall(r"(?m)(?:^E(?: .*)?\n)+", text + "\n")[-1]
        return re.sub(r"(?m)^E {0,3}", "", last_block).strip()
    # An example's last line says only that it failed. What it got tells one failure from another.
    example = re.search(
        r"(?m)^(Expected(:| nothing)|UNEXPECTED EXCEPTION:|Exception raised:)", text
    )
    if example and not errors:
        return text[example.start() :].strip()
    return (errors or lines or ["failed"])[-1]


def _failure_detail(report: Any, text: str) -> str:
    """Return the traceback, followed by what the test printed."""
    detail = shorten(text, 3000)
    for name, output in report.sections[:3]:
        detail += f"\n--- {name}\n{shorten(output, 600)}"
    return detail
