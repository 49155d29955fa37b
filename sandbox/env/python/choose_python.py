"""Decides which versions of Python to try for a project, and in which order."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from proofmill.sandbox.env.discovery.model import FROM_DEFAULT, Sourced, minor_of
from proofmill.sandbox.env.python.declared_deps import ProjectMetadata, read_metadata
from proofmill.sandbox.exec.protocol import OLDEST_PYTHON_MINOR
from proofmill.sandbox.git.project_folders import workspace_members
from proofmill.sandbox.git.tree import Tree

_PLAIN_VERSION = re.compile(r"(3\.\d{1,3})(\.\d+)?")
_FETCHED_VERSIONS = [f"3.{minor}" for minor in range(OLDEST_PYTHON_MINOR, 30)]


def minor_version(text: str) -> str | None:
    """Return "3.12" for "3.12" or "3.12.1", and None for a range or another request."""
    match = _PLAIN_VERSION.fullmatch(text)
    if match is None:
        return None
    return match[1]


def allowed_versions(
    wanted: str, versions: Iterable[str], full_version: Callable[[str], str] | None = None
) -> list[str]:
    """Return the versions, such as "3.11", that a range or one version allows, in their order.

    `full_version` is asked only where the answer depends on the third number.
    """
    if minor_version(wanted):
        wanted = f"=={minor_version(wanted)}.*"
    try:
        allowed = SpecifierSet(wanted)
    except InvalidSpecifier:
        allowed = SpecifierSet()
    fitting = []
    for version in versions:
        first_fits = f"{version}.0" in allowed
        last_fits = f"{version}.99" in allowed
        if last_fits and not first_fits and full_version:
            last_fits = full_version(version) in allowed
        if first_fits or last_fits:
            fitting.append(version)
    return fitting


def lowest_allowed(wanted: str) -> str | None:
    """Return the lowest version, such as "3.9", in a range that has a lower bound."""
    allowed = allowed_versions(wanted, [f"3.{minor}" for minor in range(30)])
    if not allowed or allowed[0] == "3.0":
        return None
    return allowed[0]


def supported_range(tree: Tree, project: ProjectMetadata) -> Sourced[str]:
    """Return the range that a project declares, or else a member of its workspace, or ""."""
    if project.python:
        return Sourced(project.python, project.python_source)
    for folder in workspace_members(tree):
        member = read_metadata(tree, folder)
        if member.python:
            return Sourced(member.python, f"{folder}/{member.python_source}")
    return Sourced("", FROM_DEFAULT)


def lowest_first(versions: Iterable[str]) -> list[str]:
    return sorted(versions, key=minor_of)


def lowest_to_fetch(
    supported: Sourced[str], stated: Sourced[tuple[str, ...]] | None, at_hand: Collection[str]
) -> Sourced[str] | None:
    """Return the lowest version in a range that is not at hand: a stated one, if there is any."""
    missing = [version for version in _FETCHED_VERSIONS if version not in at_hand]
    allowed = allowed_versions(supported.value, missing)
    for version in allowed:
        if stated and version in stated_versions(stated):
            return Sourced(version, stated.source)
    # A range such as ">=3.11.9" asks for a later build of a version at hand, and not for 3.12.
    if not allowed or allowed_versions(supported.value, at_hand):
        return None
    return Sourced(allowed[0], supported.source)


def released_by(versions: Sequence[str], date: str | None) -> list[str]:
    """Return the versions that had been released on a date, or else the oldest one."""
    if date is None:
        return list(versions)
    # Since 3.8 in 2019, there is a release each October.
    released = [version for version in versions if f"{2011 + minor_of(version)}-10-15" <= date]
    return released or lowest_first(versions)[:1]


def first_day_with_wheels(version: str) -> str:
    """Return the New Year after a version came out, when most packages had wheels for it."""
    return f"{2012 + minor_of(version)}-01-01"


def rank_pythons(
    usable: Sequence[str], supported: Sourced[str], stated: Sourced[tuple[str, ...]] | None
) -> list[Sourced[str]]:
    """Return the versions to try, best first, each with what speaks for it.

    `usable` are at hand and in the range `supported`, with the back end's preferred one first.
    """
    ascending = lowest_first(usable)
    versions = stated_versions(stated)
    if stated and set(versions) & set(usable):
        return [Sourced(version, stated.source) for version in ascending if version in versions]
    if versions:

        def distance(version: str) -> int:
            return min(abs(minor_of(version) - minor_of(other)) for other in versions)

        return [Sourced(version, FROM_DEFAULT) for version in sorted(ascending, key=distance)]
    if supported.value:
        return [Sourced(version, supported.source) for version in ascending]
    # Such a project promises nothing about old versions, and is rarely written for one.
    return [Sourced(version, FROM_DEFAULT) for version in dict.fromkeys([*usable[:1], *ascending])]


def stated_versions(stated: Sourced[tuple[str, ...]] | None) -> list[str]:
    """Return the stated versions, each as "3.11"."""
    if stated is None:
        return []
    return list(filter(None, map(minor_version, stated.value)))
