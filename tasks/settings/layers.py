"""Settings come in layers, each a plain dict of only what its source sets."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from proofmill.tasks.errors import InputError, KeyPath, Problem
from proofmill.tasks.loading.conform import Reading, conform
from proofmill.tasks.loading.document import Node, error_at, from_data, plain_scalar, report
from proofmill.tasks.loading.parsers import read_toml
from proofmill.tasks.settings.model import Settings, SettingsByRole
from proofmill.tasks.text_files import decode, read_text

Layer = dict[str, Any]

VARIABLE_SETTINGS = (
    "sandbox",
    "timeout",
    "max_iterations",
    "max_usd",
    "max_minutes",
    "min_changed_coverage",
    "on_finish",
    "max_turns",
    "max_revisions",
    "review",
)
_OUR_TABLE = re.compile(rb"""tool["']?\s*\.\s*["']?proofmill""")


def layer_from_project(read: Callable[[str], bytes | None], where: str) -> Layer | None:
    """`read` gives a file at the project's root, or None. `where` is as in "the base"."""
    if (data := read("proofmill.toml")) is not None:
        source = f"proofmill.toml (in {where})"
        return _either_form(read_toml(decode(data, source), source), source)
    if (data := read("pyproject.toml")) is None:
        return None
    source = f"pyproject.toml (in {where})"
    try:
        root = read_toml(decode(data, source), source)
    except InputError:
        # A broken pyproject.toml may be the very thing that the change repairs.
        if _OUR_TABLE.search(data.replace(b"\0", b"")):
            raise
        return None
    return _either_form(root, source, pyproject=True) if _our_table(root) else None


def layer_from_file(path: Path) -> Layer:
    root = read_toml(read_text(path, "settings"), str(path))
    pyproject = path.name == "pyproject.toml"
    if pyproject and not _our_table(root):
        raise error_at(str(path), None, "there is no [tool.proofmill] table. Add one.")
    return _either_form(root, str(path), pyproject=pyproject)


def layer_from_variables(environ: Mapping[str, str]) -> Layer:
    """An empty variable counts as unset, which is how CI passes an input that was left out."""
    written = {name: environ.get(_variable(name), "").strip() for name in VARIABLE_SETTINGS}
    entries = {name: plain_scalar(text) for name, text in written.items() if text}
    layer, found = _layer(Node(entries))
    if found:
        lines = [f"{_variable(str(problem.place[0]))}: {problem.message}" for problem in found]
        raise InputError("\n".join(lines))
    if model := environ.get("PROOFMILL_MODEL", "").strip():
        layer["roles"] = {role: {"model": model} for role in SettingsByRole.model_fields}
    return layer


def layer_from_plan(plan: Any) -> Layer:
    return dict(plan.settings_layer())


def merge(*layers: Layer | None) -> Settings:
    """The first layer that sets a key wins. Tables merge key by key; lists do not."""
    root = from_data(combine([layer for layer in layers if layer]), "settings")
    return conform(root, Settings, "settings")


def combine(tables: list[Layer]) -> Layer:
    """As `merge`, into one layer."""
    combined = {}
    for key in dict.fromkeys(key for table in tables for key in table):
        values = [table[key] for table in tables if table.get(key) is not None]
        if values and isinstance(values[0], dict):
            combined[key] = combine([value for value in values if isinstance(value, dict)])
        elif values:
            combined[key] = values[0]
    return combined


def _variable(setting: str) -> str:
    return f"PROOFMILL_{setting.upper()}"


def _our_table(root: Node) -> Node | None:
    tool = root.child("tool")
    return tool.child("proofmill") if tool else None


def _either_form(root: Node, source: str, *, pyproject: bool = False) -> Layer:
    table = _our_table(root)
    prefix: KeyPath = ("tool", "proofmill") if table else ()
    layer, found = _layer(table or root)
    found = [Problem((*prefix, *problem.place), problem.message) for problem in found]
    if table and not pyproject:
        # In a file that mixes the two forms, these would be ignored without a word.
        for key in filter(root.child, Settings.model_fields):
            found.append(Problem((key,), "stands outside [tool.proofmill]. Move it there."))
    if found:
        raise report(found, root, source)
    return layer


def _layer(table: Node) -> tuple[Layer, list[Problem]]:
    reading = Reading()
    layer = reading.data(table, Settings)
    reading.validate(layer, Settings, partial=True)
    return layer, reading.problems
