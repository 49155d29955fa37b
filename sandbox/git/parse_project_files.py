"""Parses the TOML, INI and YAML files of a tree, leniently.

A file that does not parse, or a value of the wrong type, counts as empty here. The tool that the
file is meant for will report the mistake. Settings that are too costly to read raise InputError,
since their tool might still obey them.
"""

import configparser
import copy
import posixpath
import tomllib
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.errors import InputError, error_at
from proofmill.tasks.limited_call import TooCostly, parse_limited
from proofmill.tasks.loading.document import Value
from proofmill.tasks.loading.parsers import parse_yaml, too_costly_to_read

Table = dict[str, Any]
_T = TypeVar("_T")

_MAX_TOML_DEPTH = 100
_MAX_YAML_LENGTH = 2**20

# Files that hold pytest's settings and nothing else, in pytest's order of preference.
PYTEST_CONFIG_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
# All the files in which it looks for them, in that order.
PYTEST_CONFIG_CANDIDATES = (*PYTEST_CONFIG_FILES, "pyproject.toml", "tox.ini", "setup.cfg")


def read_toml(tree: Tree, path: str) -> Table:
    try:
        data = _parse_file(_limited_toml, tree, path)
        _check_depth(data, _MAX_TOML_DEPTH)
    except ValueError:  # A huge number is no TOMLDecodeError.
        return {}
    except RecursionError:
        raise error_at(path, None, "its values are nested too deeply. Flatten them.") from None
    return data


def _check_depth(container: Table | list[Any], levels_left: int) -> None:
    if not levels_left:
        raise RecursionError
    for member in container.values() if isinstance(container, dict) else container:
        if isinstance(member, dict | list):
            _check_depth(member, levels_left - 1)


def read_ini(tree: Tree, path: str) -> dict[str, dict[str, str]]:
    return _parse_file(_limited_ini, tree, path)


def _parse_ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        return {}
    return {name: dict(parser[name]) for name in parser.sections()}


_limited_toml = partial(parse_limited, tomllib.loads)
_limited_ini = partial(parse_limited, _parse_ini)


def _parse_file(parse: Callable[[str], _T], tree: Tree, path: str) -> _T:
    """Return the caller's own copy. One check asks for the same file a hundred times."""
    if path not in tree:
        return parse(tree.text(path))
    try:
        return copy.deepcopy(tree.derive(path, parse))
    except TooCostly as error:
        raise too_costly_to_read(path, error) from None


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


def read_yaml(tree: Tree, path: str) -> Table:
    """Return a file's mapping, or an empty one. Numbers stay as written, since 3.10 is not 3.1."""
    if path not in tree:
        return {}
    return tree.derive(path, _parse_yaml_table)


def _parse_yaml_table(text: str) -> Table:
    if len(text) > _MAX_YAML_LENGTH:
        return {}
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


def read_pytest_section(tree: Tree, path: str) -> Table:
    """Return pytest's settings in one file, as they are written."""
    name = posixpath.basename(path)
    if name in ("pytest.toml", ".pytest.toml"):
        return table(read_toml(tree, path), "pytest")
    if name.endswith(".toml"):
        return table(read_toml(tree, path), "tool", "pytest")
    if name.endswith(".cfg"):
        return read_ini(tree, path).get("tool:pytest", {})
    return read_ini(tree, path).get("pytest", {})
