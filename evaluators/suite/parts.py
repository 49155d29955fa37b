"""What one process of pytest is told, for each root of a tree."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from proofmill.evaluators.pytest_config import PytestRoot, collection_args, holds, owner
from proofmill.sandbox.env.python.detect_test_deps import django_variables
from proofmill.sandbox.git.project_folders import match_folders, subtree
from proofmill.sandbox.git.tree import Tree


@dataclass(frozen=True)
class Part:
    root: PytestRoot
    places: Sequence[str] | None
    """What to collect. Empty leaves it to pytest; None means that there is nothing."""
    ignored: Sequence[str]
    args: Sequence[str]
    variables: Mapping[str, str]


def parts_of(tree: Tree, roots: Sequence[PytestRoot]) -> list[Part]:
    parts = []
    for root in roots:
        project = subtree(tree, root.folder)
        inner = [other.path for other in roots if other != root and holds(root.path, other.path)]
        args = collection_args(project, root.configuration)
        places = _places(tree, roots, root) if root.is_run else None
        parts.append(Part(root, places, inner, args, django_variables(project)))
    return parts


def _places(tree: Tree, roots: Sequence[PytestRoot], root: PytestRoot) -> list[str] | None:
    """pytest heeds `testpaths` only when it starts at the top and is given no folder."""
    if len(roots) == 1:
        return []
    if not any(path.endswith(".py") and owner(roots, path) == root for path in tree):
        return None
    found = root.configuration
    globs = [posixpath.join(found.folder, g) for g in found.words("testpaths")] if found else []
    named = match_folders({*tree.folders, *tree}, globs) if globs else []
    if own := [place for place in named if owner(roots, place) == root]:
        return own
    return None if named and found and found.folder == root.path else [root.path]


def places_in(part: Part, parts: Sequence[Part], wanted: Sequence[str]) -> list[str] | None:
    """This part's share of some files and folders."""
    roots = [each.root for each in parts]
    if any(place != part.root.path and holds(place, part.root.path) for place in wanted):
        return list(part.places or [part.root.path])
    return [place for place in wanted if owner(roots, place) == part.root] or None
