"""Reads the TOML and INI files of a tree, leniently.

A file that does not parse, or a value of the wrong type, counts as empty here. The tool that the
file is meant for will report the mistake.
"""

import configparser
import tomllib
from typing import Any

from proofmill.sandbox.git.tree import Tree

Table = dict[str, Any]


def read_toml(tree: Tree, path: str) -> Table:
    try:
        return tomllib.loads(tree.text(path))
    except (ValueError, RecursionError):  # A huge number is no TOMLDecodeError.
        return {}


def read_ini(tree: Tree, path: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(tree.text(path))
    except configparser.Error:
        return {}
    return {name: dict(parser[name]) for name in parser.sections()}


def table(data: object, *keys: str) -> Table:
    """Return the table at this path of keys, or an empty one."""
    if not isinstance(data, dict):
        return {}
    if not keys:
        return data
    return table(data.get(keys[0]), *keys[1:])


def entries(value: object) -> list[Any]:
    """Return the value if it is a list, or else an empty list."""
    return value if isinstance(value, list) else []


def strings(value: object) -> list[str]:
    """Return the strings in a list."""
    return [entry for entry in entries(value) if isinstance(entry, str)]
