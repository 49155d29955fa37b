"""Tests and assertions that must fail. If one does not, pytest's reports cannot be believed."""

from __future__ import annotations

import importlib
import secrets
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from ...python.inside.assertions import find_silent_assertions


class CanaryTests:
    """Makes failing tests with unguessable names, to run in the project's own test files."""

    def __init__(self, scratch_folder: str) -> None:
        self.ids: set[str] = set()
        self._body = _import_failing_test(Path(scratch_folder))

    def make_beside(self, item: Any) -> Any | None:
        """Return a canary in the same file as a test, or None if that file cannot take one."""
        parent = item.getparent(pytest.File)
        if not isinstance(parent, pytest.Module):
            return None
        try:
            canary = pytest.Function.from_parent(parent, name=_random_name(), callobj=self._body)
            canary.fixturenames.clear()
        except Exception:
            return None
        self.ids.add(canary.nodeid)
        return canary

    def insert_into(self, items: list[Any]) -> list[Any]:
        """Return the tests with a canary after the last test of each file."""
        last_in_file = {item.getparent(pytest.File): item for item in items}
        combined = []
        for item in items:
            combined.append(item)
            if last_in_file[item.getparent(pytest.File)] is item:
                canary = self.make_beside(item)
                if canary is not None:
                    combined.append(canary)
        return combined


def _random_name() -> str:
    return f"test_{secrets.token_hex(6)}"


def _import_failing_test(folder: Path) -> Any:
    """Return a failing test function, imported through assertion rewriting as the project's are."""
    name = _random_name()
    folder.joinpath(f"{name}.py").write_text(f"def {name}():\n    assert len('ab') == 3\n")
    pytest.register_assert_rewrite(name)
    sys.path.append(str(folder))
    try:
        importlib.invalidate_caches()
        return getattr(importlib.import_module(name), name)
    finally:
        sys.path.remove(str(folder))


def find_disabled_assertions() -> Iterator[str]:
    """Return the name of each common assertion that accepts a false claim."""
    probes: dict[str, Callable[[], object]] = {
        "pytest.raises": _probe_raises,
        "pytest.approx": _probe_approx,
        "pytest.fail": _probe_fail,
    }
    return find_silent_assertions(probes)


def _probe_raises() -> None:
    with pytest.raises(KeyError):
        pass


def _probe_approx() -> None:
    are_equal = pytest.approx(1) == 2
    if not are_equal:
        raise AssertionError


def _probe_fail() -> None:
    pytest.fail("on purpose")
