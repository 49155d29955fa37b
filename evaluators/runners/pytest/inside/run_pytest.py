"""Run pytest with our plugins."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from typing import Any

import pytest

from ...python.inside.measure_coverage import enforce_coverage_floor, measure_coverage
from ...python.inside.report import open_report
from ...python.inside.try_mutants import with_mutants
from .case_files_plugin import CaseFilesPlugin
from .gates_plugin import GatesPlugin, HookOutputPlugin
from .options_plugin import OptionsPlugin
from .reporter_plugin import ReporterPlugin
from .rewrite_assertions import use_rewritten
from .xdist_plugin import XdistPlugin


def main(request: dict[str, Any]) -> None:
    exit_now = os._exit  # Bound now, since tests replace it.
    request_for_workers = dict(request)  # Opening the report takes the key out of the request.
    send = with_mutants(request, open_report(request, "main"))
    use_rewritten(request["rewritten"])
    _start_as_python_would(request)
    with enforce_coverage_floor(request, send), measure_coverage(request, send) as recorder:
        reporter = ReporterPlugin(request, send, "main", recorder)
        xdist = XdistPlugin(request_for_workers, send, reporter)
        gates = GatesPlugin(send, recorder)
        plugins = [reporter, OptionsPlugin(request), CaseFilesPlugin(request, send), xdist]
        plugins.append(HookOutputPlugin(request["hook_marker"]))
        status = _run(request["args"], plugins, gates)
    send("end", status=status)

    with contextlib.suppress(Exception):
        sys.stdout.flush()
    exit_now(0)  # Without waiting for the threads and exit handlers that tests left behind.


def _start_as_python_would(request: dict[str, Any]) -> None:
    """Give the tests the `sys.argv` and `sys.path` of the project's own command."""
    # Settings modules look for this name, to tell that they are under test.
    sys.argv = [f"{sys.prefix}/bin/pytest", *request["project_args"]]
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = request["folder"]


def _run(args: list[str], plugins: list[object], gates: GatesPlugin) -> int:
    """Run the session, report its gates, and return the status that its tests alone give it."""
    status = 0
    error = None
    try:
        status = int(pytest.main(args, plugins=[*plugins, gates]))
    except BaseException as raised:
        if gates.status_of_tests is None:
            raise
        if not isinstance(raised, SystemExit) or raised.code:
            error = raised
            traceback.print_exc()
    if gates.status_of_tests is None:
        return status
    gates.conclude(status, error)
    return gates.status_of_tests
