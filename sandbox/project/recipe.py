"""Decides what to install so that a project's tests can run."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from proofmill.sandbox.project import requirements
from proofmill.sandbox.project.declared import Declared, read_declared
from proofmill.sandbox.project.files import table
from proofmill.sandbox.project.guesses import Guesses
from proofmill.sandbox.project.members import within, workspace_members
from proofmill.sandbox.project.overrides import Overrides
from proofmill.sandbox.tree import Tree

_TOOLS = ("pytest", "mypy", "ruff", "coverage")
# Without its extra, pyright would fetch Node each time that it runs.
_OFFLINE_FORMS = {"pyright": "pyright[nodejs]"}
_LOCAL = re.compile(
    r"(?:[\w.-]+\s*@\s*)?(?:file:(?://)?)?(?:/?\$\{PROJECT_ROOT\}/?)?(.*?)(?:\[(.*)\])?"
)
_INDEX_OPTIONS = ("-i ", "--index-url", "--extra-index-url", "-f http", "--find-links http")


class RecipeError(Exception):
    """A setting names something that the project does not have."""


@dataclass
class Recipe:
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


def make_recipe(tree: Tree, project: Declared, overrides: Overrides) -> Recipe:
    recipe = Recipe(python=overrides.python or project.python, must_build=project.must_build)
    members = {folder: read_declared(tree, folder) for folder in workspace_members(tree)}
    gatherer = _Gatherer(tree, project, members, recipe)
    # As uv does, leave alone a workspace's root that names no build.
    if overrides.install_project and project.build and (project.must_build or not members):
        recipe.local.add(".")
        recipe.build.update(project.build)
    guesses = Guesses(tree, project, overrides)
    gatherer.add([*(project.runtime or guesses.runtime()), *overrides.packages], recipe.needed)
    gatherer.add(_chosen(tree, project, overrides), recipe.needed)
    gatherer.add(guesses.for_tests(), recipe.wanted)
    programs = set(map(canonicalize_name, overrides.programs))
    gatherer.add(guesses.tools(programs), recipe.wanted)
    recipe.wanted.update(form for name, form in _OFFLINE_FORMS.items() if name in programs)
    for folder, member in members.items():
        gatherer.add_member(folder, overrides)
        recipe.python = recipe.python or member.python

    if overrides.locked:
        recipe.pins.update(requirements.locked_versions(tree))
        named = {requirements.name_of(r) for r in recipe.needed | recipe.wanted | recipe.pins}
        hooks = requirements.hook_versions(tree)
        recipe.pins.update(pin for pin in hooks if requirements.name_of(pin) not in named)
    else:
        recipe.pins.clear()
    recipe.wanted = (recipe.wanted | set(_TOOLS)) - recipe.needed
    return recipe


def _chosen(tree: Tree, project: Declared, overrides: Overrides) -> Iterator[str]:
    for setting, known in (("extras", project.extras), ("groups", project.groups)):
        for name in getattr(overrides, setting) or ():
            if canonicalize_name(name) not in known:
                raise RecipeError(
                    f"environment.{setting} names {name!r}, but the project has only: "
                    f"{', '.join(known) or 'none'}."
                )
            yield from known[canonicalize_name(name)]
    for path in overrides.requirements or ():
        if path not in tree:
            raise RecipeError(f"environment.requirements names {path}, which git does not hold.")
        yield from requirements.from_file(tree, path)


class _Gatherer:
    """Sorts requirement lines, so that the repository's own code is never fetched or run online."""

    def __init__(
        self, tree: Tree, project: Declared, members: dict[str, Declared], recipe: Recipe
    ) -> None:
        self._tree = tree
        self._recipe = recipe
        self._members = members
        self._projects = {".": project}
        self._seen: set[tuple[str, str]] = set()
        self._folders = {project.name: "."} | {m.name: folder for folder, m in members.items()}

    def add_member(self, folder: str, overrides: Overrides) -> None:
        """Whether or not anything depends on it: its tests are to run."""
        member, recipe = self._members[folder], self._recipe
        if member.must_build and overrides.install_project:
            recipe.must_build |= self._add_local(folder, (), recipe.needed)
        self.add(member.runtime, recipe.needed, folder)
        guesses = Guesses(within(self._tree, folder), member, overrides)
        self.add(guesses.for_tests(), recipe.wanted, folder)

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
            raise RecipeError(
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
            member = read_declared(self._tree, path)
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
