"""Reads a YAML file of a tree, leniently."""

from typing import Any

from proofmill.sandbox.git.read_toml_and_ini import Table, table
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.errors import InputError
from proofmill.tasks.loading.document import Value
from proofmill.tasks.loading.parsers import parse_yaml


def read_yaml(tree: Tree, path: str) -> Table:
    """Return a file's mapping, or an empty one. Numbers stay as written, since 3.10 is not 3.1."""
    if path not in tree:
        return {}
    return tree.derive(path, _parse)


def _parse(text: str) -> Table:
    try:
        return table(_plain(parse_yaml(text, "").root))
    except InputError:
        return {}


def _plain(value: Value) -> Any:
    if isinstance(value, dict):
        return {key: _plain(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_plain(member) for member in value]
    if value.value is None or isinstance(value.value, bool):
        return value.value
    return value.text


def texts(value: object) -> list[str]:
    """Return the texts of a value that may be one text, or a list of any depth."""
    if isinstance(value, list):
        return [text for member in value for text in texts(member)]
    if isinstance(value, str):
        return [value]
    return []
