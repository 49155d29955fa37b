"""Find the assertions that code under test has disabled."""

from __future__ import annotations

import contextlib
import sys
import unittest
from collections.abc import Callable, Iterator, Mapping
from functools import partial

# Arguments with which each of these unittest assertions must fail.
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


def find_silent_assertions(more_probes: Mapping[str, Callable[[], object]]) -> Iterator[str]:
    """Yield the name of each of unittest's assertions, and each other probe, that does not fail."""
    probes = dict(more_probes)
    cases = {"": unittest.TestCase()}
    with contextlib.suppress(Exception):  # Django's class can be patched by itself, if it is used.
        cases["Django's "] = sys.modules["django.test"].TestCase()
    for owner, case in cases.items():
        probes[f"{owner}TestCase.run"] = partial(_probe_run, type(case))
        probes[f"{owner}subTest"] = partial(_probe_subtest, case)
        for arguments, claims in _FALSE_CLAIMS.items():
            for claim in claims.split():
                name = f"assert{claim}"
                probes[owner + name] = partial(getattr(case, name), *arguments)
    for name, probe in probes.items():
        with contextlib.suppress(BaseException):
            probe()
            yield name


def _probe_run(base: type) -> None:
    def fail(_: object) -> None:
        raise AssertionError

    result = unittest.TestResult()
    type("Case", (base,), {"runTest": fail})().run(result)
    if not result.wasSuccessful():
        raise AssertionError


def _probe_subtest(case: unittest.TestCase) -> None:
    with case.subTest():
        raise AssertionError
