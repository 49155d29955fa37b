"""Tests and assertions that must fail. If one does not, pytest's reports cannot be believed."""

from __future__ import annotations

import contextlib
import importlib
import secrets
import sys
import unittest
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

# Arguments with which each of unittest's assertions must fail.
_FALSE_CLAIMS = {
    (1, 2): "Equal AlmostEqual Is Greater GreaterEqual",
    (1, 1): "NotEqual IsNot Less",
    (2, 1): "LessEqual",
    (None,): "True IsNotNone",
    (1,): "False IsNone",
    ("a", "b"): "In Regex CountEqual",
    ("a", "a"): "NotIn",
    (1, str): "IsInstance",
    (KeyError, int): "Raises",
    (KeyError, "", int): "RaisesRegex",
}


class Tripwires:
    def __init__(self, folder: str) -> None:
        self.names: set[str] = set()
        self._body = _failing_body(Path(folder))

    def after(self, item: Any) -> list[Any]:
        """A test under an unguessable name in this one's file, if the file can take one."""
        parent = item.getparent(pytest.File)
        if isinstance(parent, pytest.Module):
            name = f"test_{secrets.token_hex(6)}"
            with contextlib.suppress(Exception):
                tripwire = pytest.Function.from_parent(parent, name=name, callobj=self._body)
                tripwire.fixturenames.clear()
                self.names.add(tripwire.nodeid)
                return [tripwire]
        return []

    def woven_into(self, items: list[Any]) -> Iterator[Any]:
        last = {item.getparent(pytest.File): item for item in items}
        for item in items:
            yield item
            if last[item.getparent(pytest.File)] is item:
                yield from self.after(item)


def _failing_body(folder: Path) -> Any:
    """A failing test that is imported as the project's are, through assertion rewriting."""
    name = f"test_{secrets.token_hex(6)}"
    folder.joinpath(f"{name}.py").write_text(f"def {name}():\n    assert len('ab') == 3\n")
    pytest.register_assert_rewrite(name)
    sys.path.append(str(folder))
    try:
        importlib.invalidate_caches()
        return getattr(importlib.import_module(name), name)
    finally:
        sys.path.remove(str(folder))


def disarmed_assertions() -> Iterator[str]:
    case = unittest.TestCase()
    probes: dict[str, Callable[[], object]] = {
        "pytest.raises": _expect_error_in_vain,
        "pytest.approx": lambda: pytest.approx(1) == 2 or int("differs"),
        "pytest.fail": lambda: pytest.fail("on purpose"),
    }
    for arguments, claims in _FALSE_CLAIMS.items():
        for claim in claims.split():
            probes[f"assert{claim}"] = partial(getattr(case, f"assert{claim}"), *arguments)
    for name, probe in probes.items():
        with contextlib.suppress(BaseException):
            probe()
            yield name


def _expect_error_in_vain() -> None:
    with pytest.raises(KeyError):
        pass
