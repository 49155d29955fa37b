"""pytest-xdist. Each worker is watched from inside, and reports to the host by itself.

Nothing that the controlling process relays is believed, but it says which workers it started.
"""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import inspect
import json
from functools import partial
from typing import Any

import pytest

from .pytest_coverage import measure
from .pytest_reports import Tell, reporter
from .pytest_watcher import Watcher, Wrapper, settle

# What a worker runs in place of xdist's own program. The key travels over the worker's pipe.
_PROGRAM = """\
def _start(job, loader):
    import json, sys
    job, names = json.loads(job), {{"__name__": "loader"}}
    sys.path[:] = job["own_path"]
    exec(loader, names)
    names["load"](job).enter_worker(job)
_start({job!r}, {loader!r})
del _start
exec(compile({source!r}, {file!r}, "exec"))
"""


def _program(job: dict[str, Any], worker: str) -> str:
    remote = importlib.import_module("xdist.remote")
    source, file = inspect.getsource(remote), remote.__file__
    text = json.dumps({**job, "worker": worker})
    return _PROGRAM.format(job=text, loader=job["loader"], source=source, file=file)


class Foreman:
    """The plugin of the process that the host starts. It steps in if there are to be workers."""

    def __init__(self, job: dict[str, Any], tell: Tell, watcher: Watcher) -> None:
        self._workers = job["workers"]
        self._program = partial(_program, job)
        self._tell = tell
        self._watcher = watcher
        self._worker = ""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Wrapper:
        # A crash ends the run, as it does in one process. The host decides whether to go on.
        settle(config, {"looponfail": False, "maxworkerrestart": "0", "tx": []})
        if not self._workers:
            settle(config, {"numprocesses": 0, "distload": False})
        elif getattr(config.option, "numprocesses", None) in ("auto", "logical"):
            most = self._workers
            settle(config, {"maxprocesses": min(config.option.maxprocesses or most, most)})
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: Any) -> None:
        if not self._workers:
            settle(config, {"dist": "no", "tx": [], "numprocesses": 0})

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if node.config.pluginmanager.is_registered(self._watcher):
            node.config.pluginmanager.unregister(self._watcher)
            faulthandler.cancel_dump_traceback_later()
        self._worker = node.gateway.id
        self._tell("worker", worker=self._worker, mode=node.config.option.dist)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_getremotemodule(self) -> str:
        return self._program(self._worker)

    def pytest_collectreport(self, report: Any) -> None:
        if self._worker and "Different tests were collected" in report.longreprtext:
            self._tell("disagreed")


class WorkerWatcher(Watcher):
    def __init__(self, job: dict[str, Any], tell: Tell) -> None:
        super().__init__(job, tell, job["worker"])
        self._measuring = contextlib.ExitStack()
        self._measuring.enter_context(measure(job, tell))

    def _arrange(self, items: list[Any]) -> list[Any]:
        """Tripwires stay out of the schedule, which could send them all to another worker."""
        self._places = {item: place for place, item in enumerate(items)}
        return items

    def _between_tests(self) -> None:
        faulthandler.cancel_dump_traceback_later()  # To wait for work is not to hang.
        self._timer_is_fresh_until = 0

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any, nextitem: Any) -> Wrapper:
        yield
        stays = nextitem and nextitem.getparent(pytest.File) is item.getparent(pytest.File)
        if item in self._places and not stays:
            items, place = item.session.items, self._places[item]
            for tripwire in self._tripwires.after(item):
                items[place] = tripwire  # xdist insists that a report is of the test in hand.
                item.config.hook.pytest_runtest_protocol(item=tripwire, nextitem=nextitem)
                items[place] = item
        self._between_tests()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_sessionfinish(self, exitstatus: int) -> Wrapper:  # type: ignore[override]
        """Within xdist's own wrapper, after which this process may be ended."""
        super().pytest_sessionfinish()
        yield
        self._measuring.close()
        self._tell("end", status=int(exitstatus))
        self._between_tests()


def enter_worker(job: dict[str, Any]) -> None:
    """Has xdist's next step, in which it sets pytest up, add the watcher."""
    watcher = WorkerWatcher(job, reporter(job, job["worker"]))
    configuration: Any = importlib.import_module("_pytest.config")
    prepare = configuration._prepareconfig

    def prepare_once(args: list[str], plugins: list[object] | None = None) -> Any:
        configuration._prepareconfig = prepare
        return prepare(args, [watcher, *(plugins or ())])

    configuration._prepareconfig = prepare_once
