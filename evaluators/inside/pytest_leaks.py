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
_MOST = 200_000
_CONTAINERS = (dict, list, set, deque)
_PLAIN = (str, bytes, int, float, type(None))
Footprint = dict[tuple[object, ...], object]


def _parts(value: Any, own_modules: set[str]) -> Iterable[tuple[object, object]]:
    """By type alone, since lazy objects act when they are asked for their class."""
    kind = type(value)
    if issubclass(kind, dict):
        return ((key if type(key) in _PLAIN else id(key), part) for key, part in dict.items(value))
    if kind in _CONTAINERS:
        return enumerate(value)
    if issubclass(kind, (ModuleType, FunctionType, *_PLAIN)):
        return ()
    names = object.__getattribute__(value, "__dict__").items()
    if (value if issubclass(kind, type) else kind).__module__ in own_modules:
        return ((name, part) for name, part in names if not name.startswith("__"))
    # A library's objects fill caches as they go. Their public tables are what tests write to.
    return ((n, part) for n, part in names if n[0] != "_" and issubclass(type(part), _CONTAINERS))


class Leaks:
    """Watches the variables, the folder, the project's modules and other modules' functions."""

    def __init__(self, work: str) -> None:
        self._modules = [m for m in list(sys.modules.values()) if type(m) is ModuleType]
        files = {str(vars(m).get("__name__")): str(vars(m).get("__file__")) for m in self._modules}
        self._own = {name for name, file in files.items() if file.startswith(f"{work}/")}
        self._before: Footprint = {}
        self._before = self._footprint()

    def _walk(
        self, place: tuple[object, ...], value: object, depth: int, seen: set[int]
    ) -> Iterator[tuple[Any, object]]:
        yield place, value
        if not depth or type(value) in _PLAIN or id(value) in seen or len(seen) > _MOST:
            return
        seen.add(id(value))
        parts: list[tuple[object, object]] = []
        with contextlib.suppress(Exception):
            parts = list(islice(_parts(value, self._own), _WIDTH))
        for name, part in parts:
            yield from self._walk((*place, name), part, depth - 1, seen)

    def _footprint(self) -> Footprint:
        found: Footprint = {("os.environ", name): text for name, text in os.environ.items()}
        found.pop(("os.environ", "PYTEST_CURRENT_TEST"), None)
        with contextlib.suppress(OSError):
            found["the working folder",] = os.getcwd()  # noqa: PTH109
        seen: set[int] = set()
        for names in map(vars, self._modules):
            if "@pytest_ar" in names and not str(names.get("__file__")).endswith("conftest.py"):
                continue  # A test module's own variables are its own affair.
            for name, value in list(names.items()):
                if name.startswith("__") or type(value) is ModuleType:
                    continue
                if names.get("__name__") in self._own:
                    found.update(self._walk((names.get("__name__"), name), value, _DEPTH, seen))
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
