"""Decides what to install so that a project's tests can run."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from proofmill.sandbox.env.python import requirements
from proofmill.sandbox.env.python.detect_test_deps import Guesses
from proofmill.sandbox.env.python.metadata import ProjectMetadata, read_metadata
from proofmill.sandbox.env.python.overrides import EnvironmentOverrides
from proofmill.sandbox.git.project_folders import subtree, workspace_members
from proofmill.sandbox.git.toml_and_ini import table
from proofmill.sandbox.git.tree import Tree

_TOOLS = ("pytest", "mypy", "ruff", "coverage")
# Without its extra, pyright would fetch Node each time that it runs.
_OFFLINE_FORMS = {"pyright": "pyright[nodejs]"}
_LOCAL = re.compile(
    r"(?:[\w.-]+\s*@\s*)?(?:file:(?://)?)?(?:/?\$\{PROJECT_ROOT\}/?)?(.*?)(?:\[(.*)\])?"
)
_INDEX_OPTIONS = ("-i ", "--index-url", "--extra-index-url", "-f http", "--find-links http")


class InstallPlanError(Exception):
    """A setting names something that the project does not have."""


@dataclass
class InstallPlan:
    python: str = ""
    needed: set[str] = field(default_factory=set)
    wanted: set[str] = field(default_factory=set)
    """For tests and development. One that cannot be installed is left out and reported."""
    pins: set[str] = field(default_factory=set)
    build: set[str] = field(default_factory=set)
    index_options: set[str] = field(default_factory=set)
    local: set[str] = field(default_factory=set)
    """Folders and wheels of the repository itself, which are installed offline."""
    must_build: bool = False


def make_install_plan(
    tree: Tree, project: ProjectMetadata, overrides: EnvironmentOverrides
) -> InstallPlan:
    install_plan = InstallPlan(
        python=overrides.python or project.python, must_build=project.must_build
    )
    members = {folder: read_metadata(tree, folder) for folder in workspace_members(tree)}
    gatherer = _Gatherer(tree, project, members, install_plan)
    # As uv does, leave alone a workspace's root that names no build.
    if overrides.install_project and project.build and (project.must_build or not members):
        install_plan.local.add(".")
        install_plan.build.update(project.build)
    guesses = Guesses(tree, project, overrides)
    gatherer.add(
        [*(project.runtime or guesses.runtime()), *overrides.packages], install_plan.needed
    )
    gatherer.add(_chosen(tree, project, overrides), install_plan.needed)
    gatherer.add(guesses.for_tests(), install_plan.wanted)
    programs = set(map(canonicalize_name, overrides.programs))
    gatherer.add(guesses.tools(programs), install_plan.wanted)
    install_plan.wanted.update(form for name, form in _OFFLINE_FORMS.items() if name in programs)
    for folder, member in members.items():
        gatherer.add_member(folder, overrides)
        install_plan.python = install_plan.python or member.python

    if overrides.locked:
        install_plan.pins.update(requirements.locked_versions(tree))
        named = {
            requirements.name_of(r)
            for r in install_plan.needed | install_plan.wanted | install_plan.pins
        }
        hooks = requirements.hook_versions(tree)
        install_plan.pins.update(pin for pin in hooks if requirements.name_of(pin) not in named)
    else:
        install_plan.pins.clear()
    install_plan.wanted = (install_plan.wanted | set(_TOOLS)) - install_plan.needed
    return install_plan


def _chosen(tree: Tree, project: ProjectMetadata, overrides: EnvironmentOverrides) -> Iterator[str]:
    for setting, known in (("extras", project.extras), ("groups", project.groups)):
        for name in getattr(overrides, setting) or ():
            if canonicalize_name(name) not in known:
                raise InstallPlanError(
                    f"environment.{setting} names {name!r}, but the project has only: "
                    f"{', '.join(known) or 'none'}."
                )
            yield from known[canonicalize_name(name)]
    for path in overrides.requirements or ():
        if path not in tree:
            raise InstallPlanError(
                f"environment.requirements names {path}, which git does not hold."
            )
        yield from requirements.from_file(tree, path)


class _Gatherer:
    """Sorts requirement lines, so that the repository's own code is never fetched or run online."""

    def __init__(
        self,
        tree: Tree,
        project: ProjectMetadata,
        members: dict[str, ProjectMetadata],
        install_plan: InstallPlan,
    ) -> None:
        self._tree = tree
        self._recipe = install_plan
        self._members = members
        self._projects = {".": project}
        self._seen: set[tuple[str, str]] = set()
        self._folders = {project.name: "."} | {m.name: folder for folder, m in members.items()}

    def add_member(self, folder: str, overrides: EnvironmentOverrides) -> None:
        """Whether or not anything depends on it: its tests are to run."""
        member, install_plan = self._members[folder], self._recipe
        if member.must_build and overrides.install_project:
            install_plan.must_build |= self._add_local(folder, (), install_plan.needed)
        self.add(member.runtime, install_plan.needed, folder)
        guesses = Guesses(subtree(self._tree, folder), member, overrides)
        self.add(guesses.for_tests(), install_plan.wanted, folder)

    def add(self, lines: Iterable[str], into: set[str], folder: str = ".") -> None:
        for line in lines:
            if line.startswith("-c "):
                self._recipe.pins.add(line[3:])
            elif line.startswith(_INDEX_OPTIONS):
                self._recipe.index_options.add(line)
            elif not line.startswith("-"):
                self._add_requirement(line, into, folder)

    def _add_requirement(self, line: str, into: set[str], folder: str) -> None:
        requirement = requirements.parse(line)
        if requirement is None or (requirement.url or "").startswith(("file:", ".")):
            local = _LOCAL.fullmatch(line.partition("#")[0])
            extras = re.findall(r"[\w.-]+", local[2] or "") if local else []
            if not (local and self._add_local(posixpath.join(folder, local[1]), extras, into)):
                into.add(line)
            return
        name = canonicalize_name(requirement.name)
        source = table((self._members.get(folder) or self._projects[folder]).sources, name)
        if not source and folder in self._members:  # A member inherits the root's sources.
            source, folder = table(self._projects["."].sources, name), "."
        if name in self._folders:
            self._add_local(self._folders[name], requirement.extras, into)
        elif source.get("workspace"):  # The index may hold a stranger's package of that name.
            raise InstallPlanError(
                f"{name} is to come from the uv workspace, which has no such member here. "
                "List it under tool.uv.workspace, and run proofmill from the workspace's top."
            )
        elif "path" in source:
            self._add_local(posixpath.join(folder, str(source["path"])), requirement.extras, into)
        else:
            into.add(requirements.with_source(requirement, source))

    def _add_local(self, path: str, extras: Iterable[str], into: set[str]) -> bool:
        path = posixpath.normpath(path)
        if path in self._tree:
            self._recipe.local.add(path)
            return True
        if path not in self._projects:
            member = read_metadata(self._tree, path)
            if not member.build:
                return False
            self._projects[path] = member
            self._recipe.local.add(path)
            self._recipe.build.update(member.build)
            self.add(member.runtime, into, path)
        for extra in map(canonicalize_name, extras):
            if (path, extra) not in self._seen:
                self._seen.add((path, extra))
                self.add(self._projects[path].extras.get(extra, []), into, path)
        return True
