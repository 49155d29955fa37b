"""Decides which packages to install so that a project's tests can run, and at which versions."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from proofmill.sandbox.env.discovery.model import EnvironmentChoices, ProjectStatements
from proofmill.sandbox.env.python.choose_test_deps import (
    choose_dependencies,
    detector_without,
    stated_names,
)
from proofmill.sandbox.env.python.declared_deps import (
    CONSTRAINT_PREFIX,
    ProjectMetadata,
    expand_pip_lines,
    lockfile_pins,
    name_of,
    parse_requirement,
    pre_commit_pins,
    read_metadata,
    read_requirements_file,
    script_names,
    uv_source,
    with_uv_source,
)
from proofmill.sandbox.env.python.indexes import Index, Indexes, read_indexes
from proofmill.sandbox.git.parse_project_files import read_toml, strings, table
from proofmill.sandbox.git.project_folders import subtree, workspace_members
from proofmill.sandbox.git.tree import Tree

_TOOLS = ("pytest", "mypy", "ruff", "coverage")
_FIND_LINKS = re.compile(r"(?:-f|--find-links)[ =]*(\S+)")
_LOCAL_PATH = re.compile(
    r"(?:[\w.-]+\s*@\s*)?"  # The package's name.
    r"(?:file:(?://)?)?"
    r"(?:/?\$\{PROJECT_ROOT\}/?)?"  # As PDM writes it.
    r"(?P<path>.*?)"
    r"(?:\[(?P<extras>[^\[\]]*)\])?"
)
_ROOT = "."
_FINDS_SCRIPTS = re.compile(r"VIRTUAL_ENV|sysconfig|sys\.(exec_)?prefix|\(sys\.executable\)")


class InstallPlanError(Exception):
    """A setting names something that the project does not have."""


@dataclass(frozen=True)
class EnvironmentOverrides:
    """The `[environment]` settings. Where one is None, it is detected."""

    python: str | None = None
    extras: Sequence[str] | None = None
    groups: Sequence[str] | None = None
    requirements: Sequence[str] | None = None
    packages: Sequence[str] = ()
    optional_packages: Sequence[str] = ()
    locked: bool = True
    install_project: bool = True
    version: str | None = None
    test_command: str | None = None
    exclude_newer: str | None = None
    rust: str | None = None
    image: str | None = None
    programs: Sequence[str] = ()
    """The programs that the commands of custom tools call."""
    tests_only: bool = False
    """Install nothing for linters or coverage."""
    withholds_releases: bool = False
    """Never fetch a release of the project itself, which could hold a benchmark's solution."""
    is_partial: bool = False
    """Install only what can be, for an agent to work in. Such an environment never grades."""


@dataclass
class InstallPlan:
    """What to install, as lines in pip's format."""

    python: str = ""
    needed: set[str] = field(default_factory=set)
    """Each of these must be installed."""
    wanted: set[str] = field(default_factory=set)
    """For tests and development. One that cannot be installed is left out and reported."""
    optional: set[str] = field(default_factory=set)
    """Added last, from wheels alone. One that does not fit is left out in silence."""
    added: set[str] = field(default_factory=set)
    """The `wanted` lines for our own tools and the linters. They yield to all the others."""
    for_linters: set[str] = field(default_factory=set)
    """What the project states that mypy and ruff need."""
    pins: set[str] = field(default_factory=set)
    locked: set[str] = field(default_factory=set)
    """The `pins` that come from the lock file."""
    overrides: set[str] = field(default_factory=set)
    """They replace whatever else is required of their packages."""
    excluded: set[str] = field(default_factory=set)
    """Packages that are never fetched, whatever depends on them."""
    build: set[str] = field(default_factory=set)
    """What the builds of the `local` packages require."""
    indexes: Indexes = field(default_factory=Indexes)
    exclude_newer: str | None = None
    """The last day whose uploads may be installed, as YYYY-MM-DD."""
    locales: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()
    """The project's own commands, if its tests may look for them beside the interpreter."""
    local: set[str] = field(default_factory=set)
    """Folders and wheels of the repository itself, which are installed offline."""
    must_build: bool = False
    """Whether a failure to install those counts against the project."""
    choices: EnvironmentChoices = field(default_factory=EnvironmentChoices)
    """The extras, groups and requirements files behind the lines."""


def make_install_plan(
    tree: Tree,
    project: ProjectMetadata,
    overrides: EnvironmentOverrides,
    is_test_file: Callable[[str], bool],
    statements: ProjectStatements | None = None,
) -> InstallPlan:
    """Return what to install for a project and the members of its workspace."""
    return _PlanBuilder(
        tree, project, overrides, is_test_file, statements or ProjectStatements()
    ).build()


class _PlanBuilder:
    """Sorts requirement lines, so that the repository's own code is never fetched or run online."""

    def __init__(
        self,
        tree: Tree,
        project: ProjectMetadata,
        overrides: EnvironmentOverrides,
        is_test_file: Callable[[str], bool],
        statements: ProjectStatements,
    ) -> None:
        self._tree = tree
        self._project = project
        self._overrides = overrides
        self._is_test_file = is_test_file
        self._statements = statements
        settings = {
            "extras": overrides.extras,
            "groups": overrides.groups,
            "requirements": overrides.requirements,
        }
        self._chosen = choose_dependencies(tree, project, settings, statements, is_test_file)
        choices = self._chosen.choices
        self._chosen_names = set(map(name_of, [*choices.extras.value, *choices.groups.value]))
        self._plan = InstallPlan(
            python=overrides.python or project.python,
            optional=set(filter(parse_requirement, overrides.optional_packages)),
            locales=statements.locales,
            must_build=project.must_build,
            choices=choices,
        )
        self._link_folders: set[str] = set()
        self._members = {folder: read_metadata(tree, folder) for folder in workspace_members(tree)}
        self._folders_by_name = {project.name: _ROOT}
        for folder, member in self._members.items():
            self._folders_by_name[member.name] = folder
        self._added_projects = {_ROOT: project}  # By folder.
        self._added_extras: set[tuple[str, str]] = set()  # Folder and extra.

    def build(self) -> InstallPlan:
        plan = self._plan
        plan.indexes = read_indexes(self._tree, self._members, self._chosen_names)
        self._add_root_project()
        for folder, member in self._members.items():
            self._add_member(folder, member)
        self._add_pins()
        self._take_from_link_folders()
        self._add_tools()
        self._add_scripts()
        return plan

    def _add_scripts(self) -> None:
        """Name the scripts only where they may be needed, since each new one means a rebuild."""
        names = script_names(self._tree)
        tests = (path for path in self._tree if path.endswith(".py") and self._is_test_file(path))
        if names and any(_FINDS_SCRIPTS.search(self._tree.text(path)) for path in tests):
            self._plan.scripts = tuple(sorted(names))

    def _add_pins(self) -> None:
        plan = self._plan
        uv = table(read_toml(self._tree, "pyproject.toml"), "tool", "uv")
        plan.overrides.update(filter(parse_requirement, strings(uv.get("override-dependencies"))))
        if not self._overrides.locked:
            plan.pins.clear()
            return
        plan.locked = set(lockfile_pins(self._tree))
        plan.pins.update(plan.locked)
        plan.pins.update(filter(parse_requirement, strings(uv.get("constraint-dependencies"))))
        named = {name_of(line) for line in plan.needed | plan.wanted | plan.pins}
        plan.pins.update(pin for pin in pre_commit_pins(self._tree) if name_of(pin) not in named)

    def _add_tools(self) -> None:
        """Add our own tools, and what the linters need."""
        plan = self._plan
        name = self._project.name
        # pytest runs its own tests, and serves its plugins.
        if name and (self._overrides.withholds_releases or name == "pytest"):
            plan.excluded.add(name)
        tools = set(_TOOLS)
        if self._overrides.tests_only:
            tools &= {"pytest"}
        else:
            self._add_lines_for_linters()
        tools -= plan.excluded

        own = plan.needed | plan.wanted
        plan.added = plan.for_linters - own
        plan.added.update(tools - {name_of(line) for line in own})
        plan.wanted.update(tools, plan.added)
        plan.wanted -= plan.needed

    def _add_lines_for_linters(self) -> None:
        plan = self._plan
        groups = stated_names(self._statements.lint_groups, self._project.groups)
        lines = [line for name in groups for line in self._project.groups[name]]
        stated = [line.value for line in self._statements.lint_requirements]
        self._add_lines([*lines, *expand_pip_lines(self._tree, stated)], plan.for_linters)
        detector = self._chosen.detector
        self._add_lines(detector.lines_of(detector.for_mypy()), plan.for_linters)

    def _take_from_link_folders(self) -> None:
        """Install a package from its file, if a `--find-links` folder of the project has one."""
        files = {}
        for path in self._tree:
            folder, name = posixpath.split(path)
            if (folder or _ROOT) in self._link_folders and name.endswith((".whl", ".tar.gz")):
                files[name_of(re.split(r"-\d", name)[0])] = path
        for lines in (self._plan.needed, self._plan.wanted):
            for line in list(lines):
                if name_of(line) in files:
                    lines.remove(line)
                    self._plan.local.add(files[name_of(line)])

    def _add_root_project(self) -> None:
        project = self._project
        overrides = self._overrides
        plan = self._plan
        # As uv does, leave alone a workspace's root that names no build.
        is_virtual_root = bool(self._members) and not project.must_build
        if overrides.install_project and project.build and not is_virtual_root:
            plan.local.add(_ROOT)
            plan.build.update(project.build)

        chosen = self._chosen
        detector = chosen.detector
        named = _lines_named_in_settings(self._tree, project, overrides, chosen.replaced)
        self._add_lines([*chosen.runtime_lines, *overrides.packages, *named], plan.needed)
        self._add_lines(chosen.test_lines, plan.wanted)
        known = [*plan.needed, *plan.wanted]
        command = self._statements.test_command
        gaps = detector.fill_gaps(known, command, with_linters=not overrides.tests_only)
        self._add_lines(gaps, plan.wanted)
        programs = {canonicalize_name(program) for program in overrides.programs}
        self._add_lines(detector.for_programs(programs), plan.wanted)
        if "pyright" in programs:  # Without this extra, it would fetch Node each time that it runs.
            plan.wanted.add("pyright[nodejs]")

    def _add_member(self, folder: str, member: ProjectMetadata) -> None:
        """Add a workspace member even if nothing depends on it, since its tests are to run."""
        plan = self._plan
        if member.must_build and self._overrides.install_project:
            is_package = self._add_local(folder, (), plan.needed)
            plan.must_build = plan.must_build or is_package
        self._add_lines(member.runtime, plan.needed, folder)
        detector = detector_without(
            self._chosen.replaced,
            subtree(self._tree, folder),
            member,
            lambda path: self._is_test_file(posixpath.join(folder, path)),
        )
        lines = detector.lines_of(detector.for_tests().union(detector.for_mypy()))
        self._add_lines([*lines, *detector.fill_gaps(lines)], plan.wanted, folder)
        plan.python = plan.python or member.python

    def _add_links(self, location: str, folder: str) -> None:
        index = Index(location, is_flat=True)
        if "://" not in location:
            self._link_folders.add(posixpath.normpath(posixpath.join(folder, location)))
        elif location.startswith("http") and index not in self._plan.indexes.last:
            self._plan.indexes.last.append(index)

    def _add_lines(self, lines: Iterable[str], into: set[str], folder: str = _ROOT) -> None:
        """Add the lines that the project in `folder` declares. Those to fetch go `into` a set."""
        for line in lines:
            links = _FIND_LINKS.fullmatch(line)
            if line.startswith(CONSTRAINT_PREFIX):
                self._plan.pins.add(line.removeprefix(CONSTRAINT_PREFIX))
            elif links:
                self._add_links(links[1], folder)
            elif self._plan.indexes.add_option(line):
                continue
            elif not line.startswith("-"):  # Other options are dropped.
                requirement = parse_requirement(line)
                if requirement is None or (requirement.url or "").startswith(("file:", ".")):
                    self._add_path(line, into, folder)
                else:
                    self._add_requirement(requirement, into, folder)

    def _add_path(self, line: str, into: set[str], folder: str) -> None:
        """Add a line that may be a path. If no package is there, the line is left to uv."""
        match = _LOCAL_PATH.fullmatch(line.partition("#")[0])
        if match:
            extras = re.findall(r"[\w.-]+", match["extras"] or "")
            if self._add_local(posixpath.join(folder, match["path"]), extras, into):
                return
        into.add(line)

    def _add_requirement(self, requirement: Requirement, into: set[str], folder: str) -> None:
        name = canonicalize_name(requirement.name)
        if name in self._folders_by_name:
            self._add_local(self._folders_by_name[name], requirement.extras, into)
            return
        declaring_project = self._members.get(folder) or self._added_projects[folder]
        source = uv_source(declaring_project.sources.get(name), self._chosen_names)
        if not source and folder in self._members:  # A member inherits the root's sources.
            source = uv_source(self._project.sources.get(name), self._chosen_names)
            folder = _ROOT
        if source.get("workspace"):  # The index may hold a stranger's package of that name.
            raise InstallPlanError(
                f"{name} is to come from the uv workspace, which has no such member here. "
                "List it under tool.uv.workspace, and run proofmill from the workspace's top."
            )
        if "path" in source:
            self._add_local(posixpath.join(folder, str(source["path"])), requirement.extras, into)
        else:
            into.add(with_uv_source(requirement, source))

    def _add_local(self, path: str, extras: Iterable[str], into: set[str]) -> bool:
        """Add a wheel or folder of the repository, with its dependencies.

        Returns False if there is no package at the path.
        """
        path = posixpath.normpath(path)
        if path in self._tree:
            self._plan.local.add(path)
            return True
        if path not in self._added_projects:
            project = read_metadata(self._tree, path)
            if not project.build:
                return False
            self._added_projects[path] = project
            self._plan.local.add(path)
            self._plan.build.update(project.build)
            self._add_lines(project.runtime, into, path)
        for written_name in extras:
            extra = canonicalize_name(written_name)
            if (path, extra) not in self._added_extras:
                self._added_extras.add((path, extra))
                self._add_lines(self._added_projects[path].extras.get(extra, []), into, path)
        return True


def _lines_named_in_settings(
    tree: Tree, project: ProjectMetadata, overrides: EnvironmentOverrides, kinds: Collection[str]
) -> list[str]:
    """Return the lines of what the settings name, for these of "extras", "groups" and so on."""
    lines = []
    if "extras" in kinds:
        lines += _select("extras", overrides.extras or (), project.extras)
    if "groups" in kinds:
        lines += _select("groups", overrides.groups or (), project.groups)
    if "requirements" not in kinds:
        return lines
    for path in overrides.requirements or ():
        if path not in tree:
            raise InstallPlanError(
                f"environment.requirements names {path}, which git does not hold."
            )
        lines += read_requirements_file(tree, path)
    return lines


def _select(setting: str, names: Sequence[str], declared: dict[str, list[str]]) -> list[str]:
    lines = []
    for name in names:
        if canonicalize_name(name) not in declared:
            raise InstallPlanError(
                f"environment.{setting} names {name!r}, but the project has only: "
                f"{', '.join(declared) or 'none'}."
            )
        lines += declared[canonicalize_name(name)]
    return lines
