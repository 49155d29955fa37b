"""Loads the `pytest_*.py` files beside this one from memory, and runs pytest under their watch.

Each process starts here: the one that the host starts, and every worker of pytest-xdist.
"""

from __future__ import annotations

import json
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Not proofmill's own name, which may be that of the project under test.
_PACKAGE = "_watch"


class _OwnTools:
    """Finds pytest and coverage among the dependencies, even if the project has such modules."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if name not in ("pytest", "_pytest", "coverage", "xdist", "execnet"):
            return None
        return PathFinder.find_spec(name, [p for p in sys.path if p.startswith(sys.prefix)])


def load(job: dict[str, Any]) -> Any:
    """Returns the last of the job's modules."""
    if not job["tests_the_tools"]:
        sys.meta_path.insert(0, _OwnTools)
    module = sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
    for name, source in job["modules"]:
        module = sys.modules[f"{_PACKAGE}.{name}"] = ModuleType(f"{_PACKAGE}.{name}")
        module.__package__ = _PACKAGE
        exec(compile(source, f"<proofmill {name}>", "exec"), vars(module))
    return module


def _main() -> None:
    job = json.load(sys.stdin)
    job["own_path"] = list(sys.path)
    load(job).main(job)


if __name__ == "__main__":
    _main()
