"""Provides a tree's environment, which is built once for each set of dependencies.

`choose_python_and_date` says what to try, `install_planner` what to install, and `layers`
builds it.
"""

import logging
import tomllib
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from proofmill.sandbox.env.app_requirements import AppRequirements, SetupFailure
from proofmill.sandbox.env.choose_python_and_date import BaseTree, Fallback, PythonAndDateChooser
from proofmill.sandbox.env.discovery.model import (
    FROM_SETTINGS,
    EnvironmentChoices,
    ProjectStatements,
    Sourced,
)
from proofmill.sandbox.env.install_planner import InstallPlanner
from proofmill.sandbox.env.layers import Layers, PythonLayer
from proofmill.sandbox.env.python.choose_python import (
    minor_version,
    stated_versions,
    supported_range,
)
from proofmill.sandbox.env.python.declared_deps import ProjectMetadata, name_of, read_metadata
from proofmill.sandbox.env.python.install_plan import (
    EnvironmentOverrides,
    InstallPlan,
    InstallPlanError,
)
from proofmill.sandbox.env.python.installer import InstalledPackages, InstallError
from proofmill.sandbox.exec.protocol import Backend, SandboxError, SandboxOptions
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.limited_call import TooCostly, parse_limited
from proofmill.tasks.loading.parsers import too_costly_to_read

logger = logging.getLogger(__name__)

_RECENT_TREES = 4


@dataclass(frozen=True)
class Environment:
    """A tree's installed dependencies. The project itself is installed in each sandbox."""

    key: str
    """What `SandboxOptions.environment` takes."""
    name: str
    """The project's normalised name, or ""."""
    install_plan: InstallPlan
    installed: InstalledPackages
    version: str
    """What a build is told if it would ask git for the project's version."""
    key_before_setup: str = ""
    """The same without the `setup` layer, for tools that must not run where project code has."""
    setup_failure: SetupFailure | None = None
    statements: ProjectStatements = field(default_factory=ProjectStatements)
    choices: EnvironmentChoices = field(default_factory=EnvironmentChoices)
    project: ProjectMetadata = field(default_factory=ProjectMetadata)
    python_layer: PythonLayer | None = None
    supported_pythons: str = ""
    """The range of versions that the project declares, or ""."""
    python_candidates: tuple[Sourced[str], ...] = ()
    """The versions that it could have had, best first."""

    @property
    def has_setup(self) -> bool:
        """Whether it holds files that `setup` made."""
        return self.key_before_setup not in ("", self.key)

    @property
    def has_pytest(self) -> bool:
        """Whether pytest is installed, or is the project itself."""
        return "pytest" in self.installed.versions or self.name == "pytest"


def _values(choices: Sequence[Sourced[str]]) -> list[str]:
    return [choice.value for choice in choices]


def _shortfall(environment: Environment, base: Environment | None) -> int:
    """Return how much of its plan an installation missed, beyond what the base's did."""
    installed = environment.installed
    excused = base.installed if base else InstalledPackages()
    left_out = set(installed.left_out).difference(excused.left_out)
    return len(left_out) + (installed.ignored_pins and not excused.ignored_pins)


def _is_locked(environment: Environment) -> bool:
    """Return whether a lock file has decided the versions of pytest and of all that tests use."""
    plan = environment.install_plan
    for_tests = {"pytest", *map(name_of, plan.needed | plan.wanted - plan.added)}
    unlocked = for_tests - set(map(name_of, plan.locked)) - {"mypy", "ruff", "coverage"}
    return (
        not environment.installed.ignored_pins
        and not unlocked & environment.installed.versions.keys()
    )


class Environments:
    """Builds and finds the environments of one project, under one set of settings."""

    def __init__(
        self,
        backend: Backend,
        overrides: EnvironmentOverrides,
        tagged_version: str | None,
        say: Callable[[str], None],
        app_requirements: AppRequirements | None = None,
        limits: SandboxOptions | None = None,
        *,
        test_files: Callable[[Tree], Callable[[str], bool]],
        base: BaseTree | None = None,
        pinned_to: Tree | None = None,
    ) -> None:
        """`test_files` returns the predicate that tells which of a tree's paths are test files.

        Other trees keep the package versions of `base`. Until that is known, the first tree to be
        provided stands in for it. With `pinned_to`, every tree gets that tree's environment,
        whatever it declares itself.
        """
        self.backend = backend
        self.app_requirements = app_requirements or AppRequirements()
        self._overrides = overrides
        self._say = say
        self.layers = Layers(
            backend, self.app_requirements, limits or SandboxOptions(), say, overrides.rust
        )
        self._pinned_to = pinned_to
        self._base = base or BaseTree()
        self._chooser = PythonAndDateChooser(self.layers, overrides, self._base)
        self._planner = InstallPlanner(self.layers, overrides, tagged_version, test_files)
        self._base_in_use: Tree | None = None
        self._base_environment: Environment | None = None
        self._fallback_and_date: tuple[Fallback, str | None] = (Fallback(), None)
        self._recent: deque[tuple[Tree, Environment]] = deque(maxlen=_RECENT_TREES)

    def provide(self, tree: Tree) -> Environment:
        """Return a tree's environment, building it if need be.

        Raises InstallError if the tree's dependencies are at fault, InstallPlanError if the
        settings are, and otherwise SandboxError. A `setup` that fails raises nothing, since it
        cannot work before its files have been written.
        """
        fallback_and_date = (self._fallback, self._base.date)
        if fallback_and_date != self._fallback_and_date:
            self._fallback_and_date = fallback_and_date
            self._base_in_use = None
        if self._pinned_to is not None:
            tree = self._pinned_to
        elif self._base.tree is not None and self._base.tree is not self._base_in_use:
            self._switch_base(self._base.tree, is_needed=self._base.tree is tree)
        if self._base_in_use is None:
            self._switch_base(tree, is_needed=True)
        if tree is self._base_in_use and self._base_environment:
            return self._base_environment

        for recent_tree, environment in list(self._recent):
            if recent_tree is tree:
                return environment
        # An empty base has only our own tools, and no versions that are worth keeping.
        environment = self._make(tree, self._base_environment if self._base_in_use else None)
        self._recent.append((tree, environment))
        return environment

    def provide_on(self, tree: Tree, python: Sourced[str]) -> Environment:
        """Return the environment of a tree that has been provided, on another Python."""
        if self._pinned_to is not None:
            tree = self._pinned_to
        return self._make(tree, self._base_environment, python=python)

    def _switch_base(self, tree: Tree, *, is_needed: bool) -> None:
        """Make the environment whose versions other trees keep. A broken base has none to keep."""
        environment = None
        self._planner.set_base(tree)
        if is_needed:
            environment = self._make(tree, None, is_base=True)
        elif tree:
            with suppress(InstallError, InstallPlanError):
                environment = self._make(tree, None, is_base=True)
        self._recent.clear()
        self._base_environment = environment
        self._base_in_use = tree

    # Falling back, when the base's tests cannot run

    def fallbacks_for(self, base: Environment, *, build_fails: bool) -> list[Fallback]:
        """Return what else the base could be given, likeliest first. Nothing, once one is tried."""
        if self._base.fallback is not None:
            return []
        fallbacks = []
        date = self._base.past_date
        # A lock file does not hold the build's tools.
        could_differ = build_fails or not _is_locked(base)
        if date and could_differ and base.choices.exclude_newer is None:
            fallbacks.append(Fallback(exclude_newer=date))
        # A range is often left as it was when the code stops running on its lowest version.
        if base.choices.python.value not in stated_versions(base.statements.pythons):
            others = [each for each in base.python_candidates if each != base.choices.python]
            fallbacks += [Fallback(python=each) for each in self._chooser.fallback_pythons(others)]
        return fallbacks

    def use_fallback(self, fallback: Fallback) -> None:
        """Give every tree this, until `forget_fallback`."""
        is_new = fallback != self._fallback
        self._base.fallback = fallback
        if is_new and fallback.exclude_newer:
            self._say(f"The base is broken. Trying the packages of {fallback.exclude_newer}.")
        elif is_new and fallback.python:
            self._say(f"The base is broken. Trying Python {fallback.python.value}.")

    def forget_fallback(self) -> None:
        """Go back to the first choice, so that an earlier evaluation cannot sway the next."""
        self._base.fallback = None

    @property
    def _fallback(self) -> Fallback:
        return self._base.fallback or Fallback()

    # Installing

    def _make(
        self,
        tree: Tree,
        base: Environment | None,
        *,
        is_base: bool = False,
        python: Sourced[str] | None = None,
    ) -> Environment:
        if self._overrides.is_partial:
            return self._partial(tree, is_base=is_base)
        if self._overrides.image:
            return self._from_image(tree, self._overrides.image)
        try:
            parse_limited(tomllib.loads, tree.text("pyproject.toml"))
        except TooCostly as error:
            raise InstallError(str(too_costly_to_read("pyproject.toml", error))) from None
        except (ValueError, RecursionError) as error:
            raise InstallError(f"pyproject.toml is not valid TOML: {error}") from None
        dates = self._chooser.dates(base.choices if base else None, is_base=is_base)
        first_date = dates[0].value if dates[0] else None
        supported = self._supported_pythons(tree, first_date)
        stated = self._planner.statements(
            tree, self._chooser.usable_pythons(supported.value)
        ).pythons
        candidates = self._chooser.pythons(supported, stated, first_date)
        if base and (supported.value, stated) == (base.supported_pythons, base.statements.pythons):
            candidates = base.python_candidates  # Its date may be known only since it installed.

        pythons: Sequence[Sourced[str]] = candidates
        if python:
            pythons = [python]
        elif base and _values(candidates) == _values(base.python_candidates):
            # What the change cannot install on the base's Python is its own fault.
            pythons = [each for each in candidates if each.value == base.install_plan.python]
        elif self._fallback.python and self._fallback.python in candidates:
            pythons = [self._fallback.python]

        environment = self._install_best(tree, base, pythons, dates, is_base=is_base)
        key_before_setup = self.layers.crates_layer(environment.key, environment.install_plan, tree)
        key, setup_failure = self.layers.setup_layer(key_before_setup, tree)
        logger.debug("Using the environment %s", key)
        return replace(
            environment,
            key=key,
            key_before_setup=key_before_setup,
            setup_failure=setup_failure,
            statements=replace(environment.statements, pythons=stated),
            supported_pythons=supported.value,
            python_candidates=candidates,
        )

    def _from_image(self, tree: Tree, image: str) -> Environment:
        """Return the image's packages, whatever the tree declares. The tree is not built."""
        layer = self.layers.image_layer(image)
        python = layer.installed.python
        return Environment(
            key=layer.key,
            name=layer.project,
            install_plan=InstallPlan(python),
            installed=layer.installed,
            version=self._planner.version_of(tree),
            key_before_setup=layer.parent,  # What was built in the image is extracted likewise.
            choices=EnvironmentChoices(python=Sourced(python, FROM_SETTINGS)),
        )

    def _partial(self, tree: Tree, *, is_base: bool) -> Environment:
        """Return those of today's packages that install, on the usual Python."""
        python = next(iter(self.backend.interpreters()))
        planned = self._planner.partial_plan(tree, python, is_base=is_base)
        layer = self.layers.python_layer(planned.plan)
        return Environment(
            key=layer.key,
            name=planned.project.name,
            install_plan=planned.plan,
            installed=layer.installed,
            version=self._planner.version_of(tree),
            python_layer=layer,
        )

    def _supported_pythons(self, tree: Tree, date: str | None) -> Sourced[str]:
        """Return the range that a tree declares, if need be by asking its build back end."""
        project = read_metadata(tree)
        if project.is_dynamic:
            likeliest = self._chooser.pythons(supported_range(tree, project), None, date)[0]
            project = self._planner.metadata(tree, likeliest.value, date)
        return supported_range(tree, project)

    def _install_best(
        self,
        tree: Tree,
        base: Environment | None,
        pythons: Sequence[Sourced[str]],
        dates: Sequence[Sourced[str] | None],
        *,
        is_base: bool,
    ) -> Environment:
        """Return the first environment that holds all of its plan, or else the nearest to that."""
        made: list[Environment] = []
        errors = []
        for python in pythons:
            for date in dates:
                try:
                    environment = self._install(tree, base, python, date, is_base=is_base)
                except InstallError as error:
                    logger.debug("Could not install on Python %s, as of %s", python.value, date)
                    errors.append(error)
                    continue
                except SandboxError:
                    if not made:
                        raise
                    continue  # Offline, what is in the cache must still serve.
                if not _shortfall(environment, base):
                    return environment
                made.append(environment)
            if made and not made[-1].installed.needs_other_python:
                break
        if not made:
            raise errors[0]
        return min(made, key=lambda environment: _shortfall(environment, base))

    def _install(
        self,
        tree: Tree,
        base: Environment | None,
        python: Sourced[str],
        date: Sourced[str] | None,
        *,
        is_base: bool,
    ) -> Environment:
        """Return the environment on one Python and as of one date, without `setup`."""
        exclude_newer = date.value if date else None
        plan, project, statements = self._planner.plan(
            tree, python.value, exclude_newer, is_base=is_base
        )
        base_layer = None
        # The base's versions may have no wheels for another Python.
        if base and base.install_plan.python == plan.python:
            base_layer = base.python_layer
        layer = self.layers.python_layer(plan, base_layer)
        if not minor_version(python.value):
            python = replace(python, value=layer.installed.python)
        return Environment(
            key=layer.key,
            name=project.name,
            install_plan=plan,
            installed=layer.installed,
            version=self._planner.version_of(tree),
            project=project,
            python_layer=layer,
            statements=statements,
            choices=replace(plan.choices, python=python, exclude_newer=date),
        )
