"""Picks, from the tests that pytest collected, those that the job asks for."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from .pytest_reports import Tell


def _names(selector: str, test: str) -> bool:
    return test == selector or test.startswith((f"{selector}::", f"{selector}[", f"{selector}/"))


class Selection:
    def __init__(self, job: dict[str, Any]) -> None:
        self._only, self._doctests = job["only"], job["doctests"]
        self._skip, self._spare = set(job["skip"]), set(job["spare"])
        self._found: dict[Any, str] = {}
        self._ungrouped: dict[str, str] = {}

    def note(self, item: Any) -> None:
        self._found[item] = item.nodeid

    def name(self, nodeid: str) -> str:
        """Less the `@group` that pytest-xdist adds in its workers alone."""
        return self._ungrouped.get(nodeid, nodeid)

    def choose(self, items: list[Any], tell: Tell) -> list[Any]:
        for item, first in self._found.items():
            if item.nodeid.startswith(f"{first}@"):
                self._ungrouped[item.nodeid] = first
        offered = [(item, self.name(item.nodeid)) for item in items]
        names = {test for _, test in offered}
        wanted = [(item, test) for item, test in offered if self._is_wanted(test)]
        tell(
            "collected",
            tests=[test for _, test in wanted if test not in self._spare],
            spared=[test for _, test in wanted if test in self._spare],
            deselected=[test for test in self._found.values() if test not in names],
            doctests=dict(self._swap_doctests(offered)),
        )
        return [item for item, test in wanted if test not in self._spare]

    def _is_wanted(self, test: str) -> bool:
        if not self._skip.isdisjoint((test, test.partition("::")[0], test.partition("[")[0])):
            return False
        return self._only is None or any(_names(selector, test) for selector in self._only)

    def _swap_doctests(self, offered: list[tuple[Any, str]]) -> Iterator[tuple[str, str]]:
        """A doctest lives in the source, so its base version has to be put back here."""
        for item, test in offered:
            if (found := getattr(item, "dtest", None)) is not None:
                yield test, found.docstring
                if (text := self._doctests.get(test, found.docstring)) != found.docstring:
                    found.examples = sys.modules["doctest"].DocTestParser().get_examples(text)
