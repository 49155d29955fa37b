"""Reads the Python versions that a project's files pin."""

import re
import statistics
from collections.abc import Iterable, Iterator

from proofmill.sandbox.env.discovery.calls import Session, cpython_version
from proofmill.sandbox.env.discovery.model import FROM_DEFAULT, Sourced
from proofmill.sandbox.git.tree import Tree

Versions = Sourced[tuple[str, ...]]

_MAX_READ = 100_000
# The files that say which Python to develop on, each with a pattern for the version in it.
_FOR_DEVELOPMENT = {
    ".python-version": r"^(\S+)",
    ".tool-versions": r"^python +(\S+)",
    "mise.toml": r"""^python *= *\[?["']([\d.]+)""",
    ".mise.toml": r"""^python *= *\[?["']([\d.]+)""",
}
_FOR_DEPLOYMENT = {
    "Pipfile": r"""^python_(?:full_)?version *= *["']([\d.]+)""",
    "Pipfile.lock": r'"python_version": "([\d.]+)"',
    "runtime.txt": r"^python-([\d.]+)",
    "environment.yml": r"^ *- *python *==? *([\d.]+)",
    "requirements.txt": r"^#.{0,80}(?:pip-compile with [Pp]ython|--python-version)[ =]([\d.]+)",
    "Dockerfile": r"^FROM +\S{0,80}python:([\d.]+)",
}


def for_development(tree: Tree) -> Iterator[Versions]:
    """Yield what `.python-version` and its like state."""
    return _pinned(tree, _FOR_DEVELOPMENT)


def for_deployment(tree: Tree) -> Iterator[Versions]:
    """Yield the versions that the project is locked for, or deployed on."""
    return _pinned(tree, _FOR_DEPLOYMENT)


def _pinned(tree: Tree, patterns: dict[str, str]) -> Iterator[Versions]:
    for path, pattern in patterns.items():
        versions = _in_order(re.findall(pattern, tree.text(path)[:_MAX_READ], re.MULTILINE))
        if versions:
            yield Sourced(versions, path)


def of_sessions(sessions: Iterable[Session]) -> Iterator[Versions]:
    """Yield the versions that these sessions run on, if they name any."""
    naming = [
        session
        for session in sessions
        if cpython_version(session.python) and session.python_source != FROM_DEFAULT
    ]
    if naming:
        source = statistics.mode(session.python_source for session in naming)
        yield Sourced(_in_order(session.python for session in naming), source)


def _in_order(written: Iterable[str | None]) -> tuple[str, ...]:
    versions = {version for version in map(cpython_version, written) if version}
    return tuple(sorted(versions, key=minor_of))


def minor_of(version: str) -> int:
    """Return 9 for "3.9"."""
    return int(version.partition(".")[2])
