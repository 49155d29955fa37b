"""Expands the matrix of a GitHub job into its combinations."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from proofmill.sandbox.env.discovery.calls import UNKNOWN
from proofmill.sandbox.env.discovery.ci.expressions import PartlyKnown, fill
from proofmill.sandbox.git.read_toml_and_ini import Table, entries, table

_MAX_COMBINATIONS = 256  # GitHub's own limit.
_MAX_AXES = 20
_PYTHON_KEYS = ("python", "python-version", "python_version", "py")


def combinations(matrix: object, contexts: Mapping[str, Any]) -> list[Table]:
    """Return the values of `matrix` in each run of a job."""
    matrix = fill(matrix, contexts)
    if not isinstance(matrix, dict) or len(matrix) > _MAX_AXES:
        return [PartlyKnown() if matrix else {}]
    axes = {name: fill(values, contexts) for name, values in matrix.items()}
    includes = axes.pop("include", [])
    excludes = [table(each) for each in entries(axes.pop("exclude", []))[:_MAX_COMBINATIONS]]

    originals = []
    product = itertools.product(*(entries(values) or [UNKNOWN] for values in axes.values()))
    for values in itertools.islice(product, _MAX_COMBINATIONS if axes else 0):
        combination = dict(zip(axes, values, strict=True))
        if not any(_is_part(exclude, combination) for exclude in excludes):
            originals.append(combination)

    added = []
    for include in map(table, entries(includes)[:_MAX_COMBINATIONS]):
        if len(include) > 5 * _MAX_AXES:
            return [PartlyKnown()]
        on_axes = {name: value for name, value in include.items() if name in axes}
        matching = [each for each in originals if all(each[n] == v for n, v in on_axes.items())]
        for combination in matching:
            combination.update(include)
        if not matching:
            added.append(include)
    if not originals and not added:
        return [PartlyKnown()]
    return [
        {name: fill(value, contexts) for name, value in combination.items()}
        for combination in originals + added
    ]


def _is_part(part: object, whole: object) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_part(value, whole.get(name)) for name, value in part.items())
    return part == whole


def assume_python(combination: Table, python: str) -> bool:
    """Put in a version where another job works out the matrix's. Returns whether one does."""
    unknown_keys = [
        key for key, value in combination.items() if value == UNKNOWN and re.match("py", key)
    ]
    if isinstance(combination, PartlyKnown):
        unknown_keys = list(_PYTHON_KEYS)
    combination.update(dict.fromkeys(unknown_keys, python or UNKNOWN))
    return bool(unknown_keys)
