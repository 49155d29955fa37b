"""Notices that tests left something behind in their process, which later tests could trip over."""

from __future__ import annotations

import contextlib
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

_DEPTH = 3
_WIDTH = 500
_PLAIN = (str, bytes, int, float, type(None))
Footprint = dict[tuple[object, ...], object]


def _parts(value: Any) -> Iterable[tuple[object, object]]:
    """By type alone, since lazy objects act when they are asked for their class."""
    kind = type(value)
    if issubclass(kind, dict):
        return ((key if type(key) in _PLAIN else id(key), part) for key, part in dict.items(value))
    if issubclass(kind, (list, set, deque)):
        return enumerate(value)
    if issubclass(kind, (ModuleType, FunctionType, *_PLAIN)):
        return ()
    names = object.__getattribute__(value, "__dict__")
    return ((name, part) for name, part in names.items() if not name.startswith("__"))


def _walk(place: tuple[object, ...], value: object, depth: int) -> Iterator[tuple[Any, object]]:
    yield place, value
    parts: list[tuple[object, object]] = []
    with contextlib.suppress(Exception):
        parts = list(islice(_parts(value), _WIDTH)) if depth else []
    for name, part in parts:
        yield from _walk((*place, name), part, depth - 1)


class Leaks:
    """Watches the variables, the folder, the project's modules and other modules' functions."""

    def __init__(self, work: str) -> None:
        self._work = work
        self._modules = [m for m in list(sys.modules.values()) if type(m) is ModuleType]
        self._before: Footprint = {}
        self._before = self._footprint()

    def _is_the_projects(self, module: ModuleType) -> bool:
        return str(vars(module).get("__file__")).startswith(f"{self._work}/")

    def _footprint(self) -> Footprint:
        found: Footprint = {("os.environ", name): text for name, text in os.environ.items()}
        found.pop(("os.environ", "PYTEST_CURRENT_TEST"), None)
        with contextlib.suppress(OSError):
            found["the working folder",] = os.getcwd()  # noqa: PTH109
        for module in self._modules:
            names, is_own = vars(module), self._is_the_projects(module)
            if "@pytest_ar" in names and not str(names.get("__file__")).endswith("conftest.py"):
                continue  # A test module's own variables are its own affair.
            for name, value in list(names.items()):
                if name.startswith("__") or type(value) is ModuleType:
                    continue
                if is_own:
                    found.update(_walk((names.get("__name__"), name), value, _DEPTH))
                elif callable(value) and not name.startswith("_"):
                    place = (names.get("__name__"), name)
                    if not self._before or place in self._before:  # Modules fill in lazily.
                        found[place] = value
        return found

    def find(self) -> str | None:
        """The name of one thing that is not as it was."""
        before, after = self._before, self._footprint()
        for place in before.keys() ^ after.keys():
            return ".".join(map(str, place))
        for place, old in before.items():
            new = after[place]
            if new is not old and not (type(new) in _PLAIN and type(old) in _PLAIN and new == old):
                return ".".join(map(str, place))
        return None
