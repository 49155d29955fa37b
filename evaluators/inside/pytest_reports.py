"""What a watched process tells the host, in signed lines."""

from __future__ import annotations

import hmac
import json
import os
from collections.abc import Callable
from typing import Any

Tell = Callable[..., None]


def reporter(job: dict[str, Any], process: str) -> Tell:
    """Every process appends to one file, a whole line at a time."""
    # Bound now, since tests replace these functions.
    sink = os.open(f"{job['scratch']}/report", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    write, encode, sign = os.write, json.JSONEncoder().encode, hmac.digest
    key = job.pop("key").encode()

    def tell(kind: str, **facts: Any) -> None:
        line = encode({"kind": kind, "process": process, **facts}).encode()
        write(sink, sign(key, line, "sha256").hex().encode() + b" " + line + b"\n")

    return tell


def _short(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 3]}\n[...]\n{text[-limit * 2 // 3 :]}"


def describe(report: Any, *, in_detail: bool) -> dict[str, Any]:
    """A report of pytest's that says skipped or failed."""
    if report.skipped:
        plain = isinstance(report.longrepr, tuple)
        reason = report.longrepr[2] if plain else f"xfail {getattr(report, 'wasxfail', '')}"
        return {"outcome": "skipped", "message": _short(reason.strip(), 300)}
    text = report.longreprtext
    errors = [line[1:].strip() for line in text.splitlines() if line.startswith("E ")]
    crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", None)
    message = crash or (errors or text.strip().splitlines() or ["failed"])[-1]
    if missing := [line for line in errors if line.startswith("fixture '")]:
        message = missing[0]
    printed = "".join(f"\n--- {name}\n{_short(out, 600)}" for name, out in report.sections[:3])
    detail = _short(text, 3000) + printed if in_detail else ""
    return {"outcome": "failed", "message": _short(message, 400), "detail": detail}
