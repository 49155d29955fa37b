"""Run pytest with our plugins."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any

import pytest

from ...python.inside.line_coverage import measure_coverage
from ...python.inside.report import open_report
from .reporter_plugin import ReporterPlugin
from .xdist_plugin import XdistPlugin


def main(request: dict[str, Any]) -> None:
    exit_now = os._exit  # Bound now, since tests replace it.
    request_for_workers = dict(request)  # Opening the report takes the key out of the request.
    send = open_report(request, "main")
    os.chdir(request["folder"])
    sys.path[0] = request["folder"]
    sys.argv = ["pytest", *request["args"]]
    with measure_coverage(request, send):
        reporter = ReporterPlugin(request, send, "main")
        xdist = XdistPlugin(request_for_workers, send, reporter)
        status = pytest.main(request["args"], plugins=[reporter, xdist])
    send("end", status=int(status))

    with contextlib.suppress(Exception):
        sys.stdout.flush()
    exit_now(0)  # Without waiting for the threads and exit handlers that tests left behind.
