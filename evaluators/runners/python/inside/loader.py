"""Load a request's modules from memory, and call `main` of the last one.

The host starts this file with a request on its standard input. Each pytest-xdist worker runs it
too, for `load_modules`.
"""

from __future__ import annotations

import json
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
        installed = []
        for folder in sys.path:  # A comprehension would be a code object of its own.
            if str(folder).startswith(sys.prefix):
                installed.append(folder)
        return PathFinder.find_spec(name, installed)


def load_modules(request: dict[str, Any]) -> dict[str, Any]:
    """Run the source of the request's modules, and return them by their last names."""
    if not request["project_is_a_tool"]:
        # Code with no file, so that the project's own coverage does not count it.
        find_spec = _InstalledToolFinder.find_spec
        find_spec.__code__ = find_spec.__code__.replace(co_filename="<proofmill loader>")
        sys.meta_path.insert(0, _InstalledToolFinder)
    modules = {}
    for name, source in request["modules"]:
        module = ModuleType(f"{_PACKAGE}.{name}")
        module.__package__, _, short_name = module.__name__.rpartition(".")
        _add_package(module.__package__)
        sys.modules[module.__name__] = module
        exec(compile(source, f"<proofmill {short_name}>", "exec"), vars(module))
        modules[short_name] = module
    for name in list(sys.modules):
        if name.partition(".")[0] == _PACKAGE:
            del sys.modules[name]  # Tests may go through all modules, and expect files.
    return modules


def _add_package(name: str) -> None:
    while name:
        sys.modules.setdefault(name, ModuleType(name))
        name = name.rpartition(".")[0]


def _main() -> None:
    request = json.load(sys.stdin)
    request["import_path"] = list(sys.path)
    *_, last_module = load_modules(request).values()
    last_module.main(request)


if __name__ == "__main__":
    _main()
