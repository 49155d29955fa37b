"""One watched run of pytest."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any

import pytest

from .pytest_coverage import measure
from .pytest_reports import reporter
from .pytest_watcher import Watcher
from .pytest_workers import Foreman, enter_worker

# A worker's loader calls `enter_worker` on this module.
__all__ = ["enter_worker", "main"]


def main(job: dict[str, Any]) -> None:
    for_workers, leave = dict(job), os._exit
    tell = reporter(job, "main")
    os.chdir(job["folder"])
    sys.path[0] = job["folder"]
    sys.argv = ["pytest", *job["args"]]
    with measure(job, tell) as gauge:
        watcher = Watcher(job, tell, "main")
        plugins = [watcher, Foreman(for_workers, tell, watcher), gauge]
        status = pytest.main(job["args"], plugins=plugins)
    tell("end", status=int(status))
    with contextlib.suppress(Exception):
        sys.stdout.flush()
    # Threads and exit handlers that the tests left behind have nothing more to say.
    leave(0)
