"""Reads a project's settings files. One that does not parse is empty here: its tool says why."""

import configparser
import tomllib
from typing import Any

from proofmill.sandbox.git.tree import Tree

Table = dict[str, Any]


def read_toml(tree: Tree, path: str) -> Table:
    try:
        return tomllib.loads(tree.text(path))
    except (tomllib.TOMLDecodeError, RecursionError):
        return {}


def read_ini(tree: Tree, path: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(tree.text(path))
    except configparser.Error:
        return {}
    return {name: dict(parser[name]) for name in parser.sections()}


def table(data: object, *keys: str) -> Table:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def entries(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def strings(value: object) -> list[str]:
    return [entry for entry in entries(value) if isinstance(entry, str)]


def pytest_settings_text(tree: Tree) -> str:
    """All that the files at the top tell pytest, on one line, for searching."""
    sections = [
        table(read_toml(tree, "pyproject.toml"), "tool", "pytest"),
        *(read_toml(tree, path) for path in ("pytest.toml", ".pytest.toml")),
        *(read_ini(tree, path).get("pytest") for path in ("pytest.ini", ".pytest.ini", "tox.ini")),
        read_ini(tree, "setup.cfg").get("tool:pytest"),
    ]
    return repr(sections).replace("\\n", " ")
