"""Support for pytest-xdist. Each worker runs our reporter, and reports to the host by itself.

Nothing that the controlling process relays is believed, except which workers it started.
"""

from __future__ import annotations

import contextlib
import importlib
import inspect
import json
from functools import partial
from typing import Any

import pytest

from ...python.inside.measure_coverage import measure_coverage
from ...python.inside.report import Send, open_report
from .case_files_plugin import CaseFilesPlugin
from .options_plugin import HookWrapper, OptionsPlugin, override_options
from .reporter_plugin import ReporterPlugin
from .rewrite_assertions import use_rewritten

# A worker runs this in place of xdist's own program, so the key travels over the worker's pipe.
_WORKER_PROGRAM = """\
def _start(request, loader):
    import json, sys
    request = json.loads(request)
    sys.path[:] = request["import_path"]
    names = {{"__name__": "loader"}}
    exec(loader, names)
    names["load_modules"](request)["xdist_plugin"].start_worker(request)
_start({request!r}, {loader!r})
del _start
exec(compile({xdist_source!r}, {xdist_file!r}, "exec"))
"""


def _worker_program(request: dict[str, Any], worker: str) -> str:
    xdist_remote = importlib.import_module("xdist.remote")
    return _WORKER_PROGRAM.format(
        request=json.dumps({**request, "worker": worker}),
        loader=request["loader"],
        xdist_source=inspect.getsource(xdist_remote),
        xdist_file=xdist_remote.__file__,
    )


class XdistPlugin:
    """The plugin of the controlling process. It limits the workers, and gives them our program."""

    def __init__(self, request: dict[str, Any], send: Send, reporter: ReporterPlugin) -> None:
        self._max_workers = request["max_workers"]
        self._program_for = partial(_worker_program, request)
        self._send = send
        self._reporter = reporter
        self._latest_worker = ""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: Any) -> HookWrapper:
        # A crash ends the run, as it does in one process. The host decides whether to go on.
        override_options(config, {"looponfail": False, "maxworkerrestart": "0", "tx": []})
        if not self._max_workers:
            override_options(config, {"numprocesses": 0, "distload": False})
        elif getattr(config.option, "numprocesses", None) in ("auto", "logical"):
            wanted = config.option.maxprocesses or self._max_workers
            override_options(config, {"maxprocesses": min(wanted, self._max_workers)})
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: Any) -> None:
        if not self._max_workers:
            override_options(config, {"dist": "no", "tx": [], "numprocesses": 0})

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Report a new worker. With workers, this process runs no tests and needs no reporter."""
        if node.config.pluginmanager.is_registered(self._reporter):
            node.config.pluginmanager.unregister(self._reporter)
            self._reporter.stop_timer()
        self._latest_worker = node.gateway.id
        self._send("worker", worker=self._latest_worker)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_getremotemodule(self) -> str:
        return self._program_for(self._latest_worker)

    def pytest_collectreport(self, report: Any) -> None:
        if self._latest_worker and "Different tests were collected" in report.longreprtext:
            self._send("disagreed")


class WorkerReporterPlugin(ReporterPlugin):
    """The reporter of one worker."""

    def __init__(self, request: dict[str, Any], send: Send) -> None:
        self._coverage = contextlib.ExitStack()
        recorder = self._coverage.enter_context(measure_coverage(request, send))
        super().__init__(request, send, request["worker"], recorder)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self) -> HookWrapper:
        self._timer.stop()  # A worker that waits for work does not hang.
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> HookWrapper:
        yield from super().pytest_runtest_protocol(item)
        self._timer.stop()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_sessionfinish(self, exitstatus: int) -> HookWrapper:  # type: ignore[override]
        """Report the worker's end inside xdist's own wrapper, after which it may be killed."""
        super().pytest_sessionfinish()
        yield
        self._canaries.run_all(self._timer.restart)
        self._coverage.close()
        self._send("end", status=int(exitstatus))
        self._timer.stop()

    def pytest_unconfigure(self) -> None:  # type: ignore[override]
        """Do nothing, since the canaries have run."""


def start_worker(request: dict[str, Any]) -> None:
    """Arrange for the reporter to be added when xdist sets up pytest in this worker."""
    send = open_report(request, request["worker"])
    use_rewritten(request["rewritten"])
    ours = [
        WorkerReporterPlugin(request, send),
        OptionsPlugin(request),
        CaseFilesPlugin(request, send),
    ]
    config_module: Any = importlib.import_module("_pytest.config")
    prepare_config = config_module._prepareconfig

    def prepare_with_reporter(args: list[str], plugins: list[object] | None = None) -> Any:
        config_module._prepareconfig = prepare_config
        return prepare_config(args, [*ours, *(plugins or ())])

    config_module._prepareconfig = prepare_with_reporter
