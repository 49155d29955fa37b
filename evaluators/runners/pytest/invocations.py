"""What the pytest process of each test root is told: its places, arguments and variables."""

import posixpath
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from proofmill.evaluators.pytest_config import (
    DEFAULT_PATTERNS,
    PytestConfig,
    PytestRoot,
    find_unittest_modules,
    root_of,
)
from proofmill.evaluators.runners.pytest.base_and_head_targets import (
    PytestTarget,
)
from proofmill.evaluators.runners.pytest.coverage_config import (
    pytest_cov_arguments,
)
from proofmill.evaluators.runners.pytest.stated_command import (
    StatedCommand,
    join_path,
    read_arguments,
)
from proofmill.evaluators.runners.python.run_process import (
    floor_request,
)
from proofmill.evaluators.runners.results import file_of
from proofmill.sandbox.env.python.django_settings import django_variables
from proofmill.sandbox.git.project_folders import match_folders, subtree
from proofmill.sandbox.git.tree import Tree, is_within
from proofmill.tasks.settings.model import Settings


@dataclass(frozen=True)
class Invocation:
    """What the pytest process of one root is told."""

    root: PytestRoot
    places: Sequence[str] | None
    """What to collect. Empty leaves that to pytest. None means that the root has nothing to run."""
    ignored: Sequence[str]
    """The roots inside this one, which get processes of their own."""
    args: Sequence[str]
    variables: Mapping[str, str]
    command: StatedCommand
    """The project's command, if it is the one for this root."""


def plan_invocations(target: PytestTarget) -> list[Invocation]:
    """Return an invocation for each root of the target."""
    invocations = []
    for root in target.roots:
        project = subtree(target.tree, root.working_folder)
        others = [other.path for other in target.roots if other != root]
        command = target.command.for_root(root, is_alone=len(target.roots) == 1)
        variables = django_variables(project, command.source_command)
        invocation = Invocation(
            root=root,
            places=_default_places(target, root, command),
            ignored=[path for path in others if is_within(path, root.path)],
            args=_collection_args(project, root.config),
            variables={**variables, **command.variables},
            command=command,
        )
        invocations.append(invocation)
    return invocations


def places_for(
    invocation: Invocation, roots: Sequence[PytestRoot], wanted: Sequence[str]
) -> list[str] | None:
    """Return an invocation's share of some files and folders, or None if it has none."""
    root = invocation.root
    if any(place != root.path and is_within(root.path, place) for place in wanted):
        return list(invocation.places or [root.path])
    return [place for place in wanted if root_of(roots, place) == root] or None


def _default_places(
    target: PytestTarget, root: PytestRoot, command: StatedCommand
) -> list[str] | None:
    """Return `Invocation.places` for a run of all the root's tests."""
    if not root.is_selected:
        return None
    if len(target.roots) == 1 or command.paths:
        return []
    modules = (path for path in target.tree if path.endswith(".py"))
    if not any(root_of(target.roots, path) == root for path in modules):
        return None
    config = root.config
    if config is None or not config.words("testpaths"):
        return [root.path]

    # pytest applies `testpaths` only when it starts at the top and is given no folder.
    globs = [posixpath.join(config.folder, glob) for glob in config.words("testpaths")]
    test_paths = match_folders({*target.tree.folders, *target.tree}, globs)
    own_paths = [path for path in test_paths if root_of(target.roots, path) == root]
    if own_paths:
        return own_paths
    if test_paths and config.folder == root.path:
        return None
    return [root.path]


def _collection_args(project: Tree, config: PytestConfig | None) -> list[str]:
    """Return the arguments that make pytest collect unittest's and Django's modules too."""
    if config and config.words("python_files"):
        return []
    names = {posixpath.basename(path) for path in find_unittest_modules(project)}
    if not names:
        return []
    patterns = " ".join([*DEFAULT_PATTERNS, *sorted(names)])
    return ["-o", f"python_files={patterns}"]


@dataclass(frozen=True)
class CommandLine:
    """Our own options come first, then the project's command, then `checks.pytest.args`."""

    target: PytestTarget
    invocation: Invocation
    settings: Settings

    def variables(self, work: str) -> dict[str, str]:
        variables = {**self.invocation.variables, **self.settings.env}
        if self.target.coverage_config:
            variables["COVERAGE_RCFILE"] = f"{work}/{self.target.coverage_config}"
        return variables

    def request(
        self, work: str, scratch: str, installed: Collection[str], *, has_own_places: bool
    ) -> dict[str, Any]:
        """Return the fields of the request that say what pytest is started with.

        With `has_own_places`, the invocation's places replace the paths among the arguments.
        """
        root = self.invocation.root
        rootdir = self._rootdir()
        config_file = f"{scratch}/empty.ini"
        if root.config_file:
            config_file = f"{work}/{root.config_file}"
        args = ["-c", config_file, "--rootdir", f"{work}/{rootdir}"]
        args += ["--confcutdir", f"{work}/{self._config_folder}"]
        args += [f"--ignore={work}/{path}" for path in self.invocation.ignored]
        args += self.invocation.args

        # Before the project's arguments, whose last may be an option such as a bare `--cov`.
        places = [f"./{self._relative(place)}" for place in self.invocation.places or ()]
        project_args = [*places, *self.invocation.command.words(installed)]
        project_args += self.settings.checks.pytest.args
        args += project_args

        floor = floor_request(self.invocation.command.coverage)
        if self.target.coverage_config:
            path = f"{work}/{self.target.coverage_config}"
            if floor:
                floor["run"]["config_file"] = floor["report"]["config_file"] = path
            if self._uses_pytest_cov and "pytest-cov" in installed:
                args.append(f"--cov-config={path}")
        return {
            "args": args,
            "project_args": project_args,
            "places": places if has_own_places else None,
            "folder": f"{work}/{self._folder}".rstrip("/"),
            "id_prefix": f"{rootdir}/".lstrip("/"),
            "coverage_floor": floor,
        }

    def for_a_person(self, test: str) -> str:
        """Return the shell command that runs a test from the top of the project, or all for ""."""
        command = self.invocation.command
        words = ["python", *command.python_options, "-m", "pytest"]
        own = read_arguments(self.settings.checks.pytest.args, self.target.tree, self._folder)
        if test:
            file = file_of(test)
            words.append(self._relative(file) + test.removeprefix(file))
            command = command.without_paths()
            own = [each for each in own if each.path is None]
        if command.config_file is not None:
            words += ["-c", self._relative(command.config_file)]
        words += command.words()
        words += [word for each in own for word in each.words]
        if not test:
            words += self.invocation.args
        elif self._uses_pytest_cov:
            words.append("--cov-fail-under=0")

        variables = self.invocation.variables
        names = [name for name in variables if name not in self.settings.env]
        line = " ".join([*(f"{name}={shlex.quote(variables[name])}" for name in names), ""])
        line += shlex.join(words)
        if self._folder:
            return f"cd {shlex.quote(self._folder)} && {line}"
        return line

    @property
    def _folder(self) -> str:
        return self.invocation.root.working_folder

    @property
    def _config_folder(self) -> str:
        config_file = self.invocation.root.config_file
        if config_file:
            return posixpath.dirname(config_file)
        if self.invocation.root.path:
            return ""
        return self._folder

    @property
    def _uses_pytest_cov(self) -> bool:
        return bool(pytest_cov_arguments(self.invocation.root, self.invocation.command))

    def _rootdir(self) -> str:
        """Return the rootdir that pytest would choose, or the top if tests lie outside that one.

        Outside its rootdir, pytest gives ids that do not tell the file.
        """
        rootdir = self._config_folder
        own = read_arguments(self.settings.checks.pytest.args, self.target.tree, self._folder)
        if any(each.option == "--deselect" for each in own):
            return ""  # The ids in proofmill's settings are from the top.
        places = [*(self.invocation.places or ()), *self.invocation.command.paths]
        places += [each.path for each in own if each.path is not None]
        config = self.invocation.root.config
        if not places:
            places = [self._folder]
            if config:
                places += [join_path(rootdir, path) for path in config.words("testpaths")]
        if all(is_within(place, rootdir) for place in places):
            return rootdir
        return ""

    def _relative(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{self._folder}")
