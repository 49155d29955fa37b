"""Provides a tree's environment, which is built once for each set of dependencies.

An environment is made of layers, each cached by its inputs: system packages, Node, Python
packages, and then what `setup` makes.
"""

import email
import json
import logging
import re
import tomllib
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from proofmill.sandbox import cache
from proofmill.sandbox.env.discovery.model import EnvironmentChoices, ProjectStatements
from proofmill.sandbox.env.node_installer import install_node
from proofmill.sandbox.env.python.declared_deps import (
    ProjectMetadata,
    name_of,
    read_metadata,
    with_built_metadata,
)
from proofmill.sandbox.env.python.install_plan import (
    EnvironmentOverrides,
    InstallPlan,
    InstallPlanError,
    make_install_plan,
)
from proofmill.sandbox.env.python.installer import InstalledPackages, Installer, InstallError
from proofmill.sandbox.env.setup_and_build import SetupError, run_setup, setup_inputs
from proofmill.sandbox.env.setup_settings import AppRequirements, SetupFailure
from proofmill.sandbox.exec.client import INSIDE_PACKAGE, inside_source
from proofmill.sandbox.exec.protocol import Backend, Layout, Sandbox, SandboxOptions
from proofmill.sandbox.git.tree import Tree

logger = logging.getLogger(__name__)

_CACHE_FORMAT = 1
_METADATA_SECONDS = 300
_RECENT_TREES = 4
# Each tells one build tool the version, in place of git.
_VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "VCS_VERSIONING_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)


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

    @property
    def has_setup(self) -> bool:
        """Whether it holds files that `setup` made."""
        return self.key_before_setup not in ("", self.key)


def build_variables(layout: Layout, version: str) -> dict[str, str]:
    """Return the variables under which the project's build back end runs."""
    return {
        "PYTHONPATH": f"{layout.env}/build",
        "PATH": f"{layout.env}/build/bin:{layout.env}/venv/bin:{layout.system_path}",
        **dict.fromkeys(_VERSION_VARIABLES, version),
    }


def _versions_to_keep(base: Environment, plan: InstallPlan) -> set[str]:
    """Return the base's versions of the packages whose requirements this plan leaves alone.

    Otherwise a change that adds one package would upgrade the rest, and take the blame.
    """
    old = base.install_plan
    edited_lines = (old.needed | old.wanted | old.pins) ^ (plan.needed | plan.wanted | plan.pins)
    edited = {name_of(line) for line in edited_lines}
    versions = base.installed.versions
    return {f"{name}=={version}" for name, version in versions.items() if name not in edited}


@dataclass
class BaseTree:
    """The tree that changes are compared with, once it is known. Several settings can share it."""

    tree: Tree | None = None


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
        self._version = overrides.version or tagged_version
        self._say = say
        self._limits = limits or SandboxOptions()
        self._test_files = test_files
        self._pinned_to = pinned_to
        self._base = base or BaseTree()
        self._base_in_use: Tree | None = None
        self._base_environment: Environment | None = None
        self._recent: deque[tuple[Tree, Environment]] = deque(maxlen=_RECENT_TREES)
        # Not kept on disk: the next run may find the package that was missing.
        self._setup_failures: dict[str, SetupFailure] = {}

    def provide(self, tree: Tree) -> Environment:
        """Return a tree's environment, building it if need be.

        Raises InstallError if the tree's dependencies are at fault, InstallPlanError if the
        settings are, and otherwise SandboxError. A `setup` that fails raises nothing, since it
        cannot work before its files have been written.
        """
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

    def _switch_base(self, tree: Tree, *, is_needed: bool) -> None:
        """Make the environment whose versions other trees keep. A broken base has none to keep."""
        environment = None
        if is_needed:
            environment = self._make(tree, None)
        elif tree:
            with suppress(InstallError, InstallPlanError):
                environment = self._make(tree, None)
        self._recent.clear()
        self._base_environment = environment
        self._base_in_use = tree

    def _make(self, tree: Tree, base: Environment | None) -> Environment:
        try:
            tomllib.loads(tree.text("pyproject.toml"))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InstallError(f"pyproject.toml is not valid TOML: {error}") from None
        sdist_version = email.message_from_string(tree.text("PKG-INFO"))["Version"]
        version = self._version or sdist_version or "0.0.0"
        project = read_metadata(tree)
        if project.is_dynamic:
            project = self._complete_metadata(tree, project, version)
        install_plan = make_install_plan(tree, project, self._overrides, self._test_files(tree))
        python_key, installed = self._python_layer(install_plan, base)
        key, setup_failure = self._setup_layer(python_key, tree)
        logger.debug("Using the environment %s", key)
        return Environment(
            key=key,
            name=project.name,
            install_plan=install_plan,
            installed=installed,
            version=version,
            key_before_setup=python_key,
            setup_failure=setup_failure,
        )

    def interpreter(self, wanted: str) -> str:
        """Return the path of a Python in this range or, if none fits, a request for uv to fetch."""
        specifier = wanted
        plain_version = re.fullmatch(r"(\d+\.\d+)(\.\d+)?", wanted)
        if plain_version:
            specifier = f"=={plain_version[1]}.*"
        try:
            allowed = SpecifierSet(specifier)
        except InvalidSpecifier:
            allowed = SpecifierSet()
        for version, path in self.backend.interpreters().items():
            if f"{version}.0" in allowed or f"{version}.99" in allowed:
                return path
        return wanted

    # The layers

    @cached_property
    def base_layer(self) -> str | None:
        """The key of the layer with the system packages and Node. None if neither is asked for."""
        for service in self.app_requirements.services:
            self.backend.prepare_service(service.name, service.image, self._say)
        system_key = None
        packages = sorted(set(self.app_requirements.system_packages))
        if packages:
            system_key = self.backend.system_layer(packages, self._say)
        node = self.app_requirements.node
        if node is None:
            return system_key
        key = cache.key_of(_CACHE_FORMAT, "node", self.backend.identity(), system_key, node)
        install = partial(install_node, version=node)
        self._ensure_layer(key, system_key, install, f"Installing Node {node}.")
        return key

    def _python_layer(
        self, plan: InstallPlan, base: Environment | None = None
    ) -> tuple[str, InstalledPackages]:
        """Return the key of the layer with these Python packages, and what it holds."""
        python = self.interpreter(plan.python)
        parent = self.base_layer
        key = cache.key_of(
            _CACHE_FORMAT,
            parent or self.backend.identity(),
            python,
            sorted(plan.needed),
            sorted(plan.wanted),
            sorted(plan.pins),
            sorted(plan.build),
            sorted(plan.index_options),
        )
        preferred_pins: set[str] = set()
        if base and key != base.key_before_setup:
            preferred_pins = _versions_to_keep(base, plan)
            key = cache.key_of(key, sorted(preferred_pins))

        def install(sandbox: Sandbox) -> None:
            installed = Installer(sandbox, plan, preferred_pins).install(python)
            cache.store_json("installed", key, asdict(installed))

        with cache.lock(key):
            if cache.load_json("installed", key) is None or not self.backend.has_environment(key):
                self._say("Installing the project's dependencies.")
                self.backend.build_environment(key, install, parent)
            return key, InstalledPackages(**cache.load_json("installed", key))

    def _setup_layer(self, parent: str, tree: Tree) -> tuple[str, SetupFailure | None]:
        """Return the key of `parent` with what `setup` makes; or `parent`, and why that failed."""
        commands = list(self.app_requirements.setup)
        if not commands:
            return parent, None
        inputs = setup_inputs(tree, self.app_requirements)
        key = cache.key_of(_CACHE_FORMAT, "setup", parent, commands, inputs.digest())
        if key in self._setup_failures:
            return parent, self._setup_failures[key]
        install = partial(run_setup, inputs=inputs, app_requirements=self.app_requirements)
        try:
            self._ensure_layer(key, parent, install, "Running setup.")
        except SetupError as error:
            self._setup_failures[key] = error.failure
            return parent, error.failure
        return key, None

    def _ensure_layer(
        self, key: str, parent: str | None, install: Callable[[Sandbox], object], message: str
    ) -> None:
        with cache.lock(key):
            if not self.backend.has_environment(key):
                self._say(message)
                self.backend.build_environment(key, install, parent, self._limits)

    # Metadata that only the build knows

    def _complete_metadata(
        self, tree: Tree, project: ProjectMetadata, version: str
    ) -> ProjectMetadata:
        """Add what the build back end reports. If it cannot answer, `project` stays as it is."""
        # Keyed by the whole tree, since a setup.py can read any file.
        key = cache.key_of(
            _CACHE_FORMAT, self.backend.identity(), self._overrides.python, tree.digest()
        )
        answer = cache.load_json("metadata", key)
        if answer is None:
            answer = self._ask_build_backend(tree, project, version)
            if "metadata" not in answer and answer.get("build"):
                with_more_tools = replace(project, build=[*project.build, *answer["build"]])
                answer = self._ask_build_backend(tree, with_more_tools, version)
            if "metadata" not in answer:
                logger.debug("The build back end gave no metadata")
                return project
            cache.store_json("metadata", key, answer)
        return with_built_metadata(project, answer["metadata"], answer["build"])

    def _ask_build_backend(
        self, tree: Tree, project: ProjectMetadata, version: str
    ) -> dict[str, Any]:
        """Return as much as it tells, offline: "build", its requirements, and "metadata"."""
        python = self._overrides.python or project.python
        key, _ = self._python_layer(InstallPlan(python=python, build=set(project.build)))
        with closing(self.backend.open(SandboxOptions(environment=key))) as sandbox:
            script = f"{sandbox.layout.own}/build_metadata.py"
            answer_file = f"{sandbox.layout.own}/answer.json"
            sandbox.load(tree)
            sandbox.write(script, inside_source(INSIDE_PACKAGE, "build_metadata").encode())
            argv = ["python", script, json.dumps(project.build_system, default=str), answer_file]
            variables = build_variables(sandbox.layout, version)
            sandbox.run(argv, timeout=_METADATA_SECONDS, variables=variables)
            answer = sandbox.read(answer_file)
        try:
            return dict(json.loads(answer or b"{}"))
        except (ValueError, TypeError):
            return {}
