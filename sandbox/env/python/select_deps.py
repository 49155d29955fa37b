"""Chooses the extras, groups and requirements files for a project's tests.

The settings come first, then what the project states, then the names that projects commonly use.
"""

import posixpath
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from proofmill.sandbox.env.discovery.model import (
    FROM_DEFAULT,
    FROM_SETTINGS,
    EnvironmentChoices,
    ProjectStatements,
    Sourced,
)
from proofmill.sandbox.env.python.declared_deps import (
    ProjectMetadata,
    expand_pip_lines,
    included_file,
    name_of,
)
from proofmill.sandbox.env.python.detect_test_deps import DependencyDetector, Selection
from proofmill.sandbox.git.tree import Tree


@dataclass(frozen=True)
class ChosenDependencies:
    """What was chosen, beside what the settings name."""

    detector: DependencyDetector
    """It passes over the kinds that the settings replace."""
    replaced: frozenset[str]
    """Which of "extras", "groups" and "requirements" those are."""
    runtime_lines: list[str]
    test_lines: list[str]
    choices: EnvironmentChoices


def choose_dependencies(
    tree: Tree,
    project: ProjectMetadata,
    settings: Mapping[str, Sequence[str] | None],
    statements: ProjectStatements,
    is_test_file: Callable[[str], bool],
) -> ChosenDependencies:
    """Weigh the `settings` for "extras", "groups" and "requirements" against the project's own.

    A setting that repeats what would be chosen without it changes nothing, so that the settings
    which `init` writes give the same environment.
    """
    given = {kind: tuple(names) for kind, names in settings.items() if names is not None}
    detector = detector_without((), tree, project, is_test_file)
    detected = _select(tree, project, statements, detector, ())
    replaced = frozenset(
        kind
        for kind, names in given.items()
        if _normalised(kind, names) != set(getattr(detected, kind))
    )
    selection = detected
    if replaced:
        detector = detector_without(replaced, tree, project, is_test_file)
        selection = _select(tree, project, statements, detector, replaced)

    test_lines = detector.lines_of(selection)
    if "requirements" not in replaced:
        test_lines += _loose_lines(tree, statements)
    sources = _sources(statements, project)
    choices = {}
    for kind, names in selection._asdict().items():
        choices[kind] = Sourced(names, sources.get(kind, FROM_DEFAULT))
        if kind in given:
            choices[kind] = Sourced(given[kind], FROM_SETTINGS)
    return ChosenDependencies(
        detector,
        replaced,
        project.runtime or detector.lines_of(detector.runtime()),
        test_lines,
        EnvironmentChoices(
            extras=choices["extras"], groups=choices["groups"], requirements=choices["requirements"]
        ),
    )


def detector_without(
    kinds: Collection[str],
    tree: Tree,
    project: ProjectMetadata,
    is_test_file: Callable[[str], bool],
) -> DependencyDetector:
    """Return a detector that passes over these kinds of source."""
    declared = {"extras": project.extras, "groups": project.groups}
    declared.update({kind: {} for kind in kinds})
    use_files = "requirements" not in kinds
    return DependencyDetector(
        tree, declared["extras"], declared["groups"], is_test_file, use_files=use_files
    )


def stated_names(
    stated: Sourced[tuple[str, ...]] | None, declared: Collection[str]
) -> tuple[str, ...]:
    """Return the stated extras or groups that the project has. `*` stands for all."""
    if stated is None:
        return ()
    if "*" in stated.value:
        return tuple(declared)
    names = dict.fromkeys(map(canonicalize_name, stated.value))
    return tuple(name for name in names if name in declared)


def _select(
    tree: Tree,
    project: ProjectMetadata,
    statements: ProjectStatements,
    detector: DependencyDetector,
    replaced: Collection[str],
) -> Selection:
    files = [included_file(line.value) for line in statements.requirements]
    stated = Selection(
        stated_names(statements.extras, project.extras),
        stated_names(statements.groups, project.groups),
        tuple(path for path in files if path and path in tree),
    )
    selection = stated._replace(**dict.fromkeys(replaced, ()))
    lines = [*detector.lines_of(selection), *_loose_lines(tree, statements)]
    if not _can_run_tests(lines, statements):
        selection = selection.union(detector.for_tests())
    if not project.runtime:
        selection = selection.union(detector.runtime())
    return selection


def _can_run_tests(lines: list[str], statements: ProjectStatements) -> bool:
    """Return False if the stated lines cannot be all that the project's tests are given."""
    if statements.test_command and statements.test_command.runner != "pytest":
        return bool(lines)
    return any(name_of(line).startswith("pytest") for line in lines)


def _loose_lines(tree: Tree, statements: ProjectStatements) -> list[str]:
    """Return the stated requirements that are no requirements files."""
    lines = [line.value for line in statements.requirements if not included_file(line.value)]
    return list(expand_pip_lines(tree, lines))


def _sources(statements: ProjectStatements, project: ProjectMetadata) -> dict[str, str]:
    sources = {}
    if statements.extras and stated_names(statements.extras, project.extras):
        sources["extras"] = statements.extras.source
    if statements.groups and stated_names(statements.groups, project.groups):
        sources["groups"] = statements.groups.source
    for line in statements.requirements:
        if included_file(line.value):
            sources.setdefault("requirements", line.source)
    return sources


def _normalised(kind: str, names: Sequence[str]) -> set[str]:
    if kind == "requirements":
        return set(map(posixpath.normpath, names))
    return set(map(canonicalize_name, names))
