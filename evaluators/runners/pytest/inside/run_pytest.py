"""Load the modules beside this one from memory, and run pytest with their plugins.

The host starts this file with a request on its standard input. Each pytest-xdist worker runs it
too, for `load_modules`.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Not "proofmill", which may be the name of the project under test.
_PACKAGE = "_watch"
_TOOLS = ("pytest", "_pytest", "coverage", "xdist", "execnet")


class _InstalledToolFinder:
    """Imports pytest and coverage from the dependencies, even if the project has such modules."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if name not in _TOOLS:
            return None
        installed = [folder for folder in sys.path if folder.startswith(sys.prefix)]
        return PathFinder.find_spec(name, installed)


def load_modules(request: dict[str, Any]) -> dict[str, Any]:
    """Run the source of the request's modules, and return them by name."""
    if not request["project_is_a_tool"]:
        sys.meta_path.insert(0, _InstalledToolFinder)
    sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
    modules = {}
    for name, source in request["modules"]:
        module = ModuleType(f"{_PACKAGE}.{name}")
        module.__package__ = _PACKAGE
        sys.modules[module.__name__] = module
        exec(compile(source, f"<proofmill {name}>", "exec"), vars(module))
        modules[name] = module
    return modules


def _main() -> None:
    request = json.load(sys.stdin)
    request["import_path"] = list(sys.path)
    modules = load_modules(request)
    reporter_plugin = modules["reporter_plugin"]
    pytest = importlib.import_module("pytest")  # Only now is it sure to be the installed one.

    exit_now = os._exit  # Bound now, since tests replace it.
    request_for_workers = dict(request)  # Opening the report takes the key out of the request.
    send = reporter_plugin.open_report(request, "main")
    os.chdir(request["folder"])
    sys.path[0] = request["folder"]
    sys.argv = ["pytest", *request["args"]]
    with reporter_plugin.measure_coverage(request, send):
        reporter = reporter_plugin.ReporterPlugin(request, send, "main")
        xdist = modules["xdist_plugin"].XdistPlugin(request_for_workers, send, reporter)
        status = pytest.main(request["args"], plugins=[reporter, xdist])
    send("end", status=int(status))

    with contextlib.suppress(Exception):
        sys.stdout.flush()
    exit_now(0)  # Without waiting for the threads and exit handlers that tests left behind.


if __name__ == "__main__":
    _main()
