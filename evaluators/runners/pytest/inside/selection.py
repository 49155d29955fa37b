"""Pick the tests that the request asks for, and give them their ids from the top of the project."""

from __future__ import annotations

import sys
from typing import Any

from ...python.inside.report import Send, TestFilter


class ItemSelector:
    """Picks from the tests that pytest collected."""

    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._filter = TestFilter(request)
        self._first_ids: dict[Any, str] = {}
        self._ids_without_group: dict[str, str] = {}

    def add(self, item: Any) -> None:
        """Note a test as it is collected, before any hook can rename or deselect it."""
        self._first_ids[item] = item.nodeid

    def test_id(self, nodeid: str) -> str:
        """Return the id from the top, without the `@group` that pytest-xdist adds in workers."""
        if nodeid in ("", "."):
            return ""
        return str(self._request["id_prefix"] + self._ids_without_group.get(nodeid, nodeid))

    def choose(self, items: list[Any], send: Send) -> list[Any]:
        """Report what was collected, and return the tests to run."""
        for item, first_id in self._first_ids.items():
            if item.nodeid.startswith(f"{first_id}@"):
                self._ids_without_group[item.nodeid] = first_id
        offered = {self.test_id(item.nodeid) for item in items}
        found = [self.test_id(nodeid) for nodeid in self._first_ids.values()]
        wanted = [item for item in items if self._filter.wants(self.test_id(item.nodeid))]
        send(
            "collected",
            tests=[self.test_id(item.nodeid) for item in wanted],
            deselected=[test for test in found if test not in offered],
            doctests=self._swap_doctests(items),
        )
        if self._request["collect_only"]:
            return []
        return wanted

    def _swap_doctests(self, items: list[Any]) -> dict[str, str]:
        """Give doctests the examples that the request has for them, and return their own text.

        A doctest lives in the source, so its base version cannot be put back as a file.
        """
        docstrings = {}
        for item in items:
            doctest = getattr(item, "dtest", None)
            if doctest is None:
                continue
            test = self.test_id(item.nodeid)
            docstrings[test] = doctest.docstring
            text = self._request["doctests"].get(test, doctest.docstring)
            if text != doctest.docstring:
                doctest.examples = sys.modules["doctest"].DocTestParser().get_examples(text)
        return docstrings
