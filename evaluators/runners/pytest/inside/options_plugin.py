"""Set aside those of the project's options that would keep two runs from being compared."""

from __future__ import annotations

from collections.abc import Generator
from itertools import accumulate
from typing import Any

import pytest

HookWrapper = Generator[None, Any, None]

_FIXED_OPTIONS = {
    # Every test runs, whatever fails, and whatever earlier runs or other shards did.
    "maxfail": 0,
    "continue_on_collection_errors": True,
    "usepdb": False,
    "trace": False,
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "lf": False,
    "failedfirst": False,
    "newfirst": False,
    "testmon": False,
    "testmon_noselect": False,
    "testmon_nocollect": False,
    "testmon_forceselect": False,
    "no-testmon": True,
    "picked": None,
    "splits": None,
    "store_durations": False,
    "shard_id": 0,
    "num_shards": 1,
    "test-group-count": None,
    "test-group": None,
    # No report is written to a file, or sent anywhere.
    "xmlpath": None,
    "htmlpath": None,
    "report_log": None,
    "pastebin": None,
    # The host reads the tracebacks.
    "tbstyle": "short",
    "color": "no",
}


def override_options(config: Any, options: dict[str, Any]) -> None:
    """Set those of the options that pytest or an installed plugin knows."""
    for name, value in options.items():
        if hasattr(config.option, name):
            setattr(config.option, name, value)


class NarrowCollectionPlugin:
    """Keeps pytest from collecting other files and functions. Unlike arguments, it adds none."""

    def __init__(self, selectors: list[str]) -> None:
        """Each selector starts with the absolute path of a file, and has no parameters."""
        self._selectors = set(selectors)
        self._files = {selector.partition("::")[0] for selector in selectors}

    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        is_wanted = str(collection_path) in self._files or collection_path.name == "__init__.py"
        if is_wanted or collection_path.is_dir():
            return None
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str) -> list[Any] | None:
        if not collector.funcnamefilter(name):
            return None
        classes = [node.name for node in collector.listchain() if isinstance(node, pytest.Class)]
        parts = [str(collector.path), *classes, name]
        if self._selectors.isdisjoint(accumulate(parts, "{}::{}".format)):
            return []
        return None


class OptionsPlugin:
    """Adjusts the options, in the main process and in each worker."""

    def __init__(self, request: dict[str, Any]) -> None:
        self._places = request["places"]
        self._narrowed_to = request["narrowed_to"]
        self._cache_folder = f"{request['scratch']}/cache"
        self._has_gates = request["has_gates"]
        self._allows_project_coverage = request["allows_project_coverage"]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> HookWrapper:
        if not self._allows_project_coverage:
            early_config.known_args_namespace.no_cov = True
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> HookWrapper:
        if getattr(config.option, "splits", None):
            override_options(config, {"group": None})  # Too common a name to set otherwise.
        override_options(config, _FIXED_OPTIONS)
        if getattr(config.option, "randomly_seed", None) in ("default", "last"):
            config.option.randomly_seed = 0
        if self._places is not None:
            # Only pytest can tell which of the project's arguments are paths.
            config.args = list(self._places)
            config.option.file_or_dir = list(self._places)
        if self._narrowed_to and hasattr(pytest, "version_tuple"):  # It needs pytest 7.
            config.pluginmanager.register(NarrowCollectionPlugin(self._narrowed_to))
        # Not by `-o`, which is an error under strict settings if the cache is turned off.
        config._inicache["cache_dir"] = self._cache_folder
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: Any) -> None:
        """Keep pytest-cov from writing files, and from judging a part of the suite."""
        cov_plugin = session.config.pluginmanager.get_plugin("_cov")
        if cov_plugin is None:
            return
        reports = cov_plugin.options.cov_report
        for name in list(reports or ()):
            if isinstance(reports, dict) and not (self._has_gates and name.startswith("term")):
                del reports[name]
        if not self._has_gates:
            cov_plugin.options.cov_fail_under = 0
