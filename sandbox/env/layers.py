"""Builds the layers of an environment, each on the one before, and caches each by its inputs.

They are system packages, Node, a Python that is not at hand, Python packages, Rust with its
crates, and what `setup` makes.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from functools import cached_property, partial
from typing import NamedTuple

from filelock import Timeout

from proofmill.sandbox import cache
from proofmill.sandbox.env.app_requirements import AppRequirements, SetupFailure
from proofmill.sandbox.env.node_and_rust import (
    builds_with_rust,
    cargo_files,
    fetch_crates,
    install_node,
    install_rust,
    stated_rust_version,
)
from proofmill.sandbox.env.python.choose_python import allowed_versions
from proofmill.sandbox.env.python.declared_deps import name_of
from proofmill.sandbox.env.python.from_image import adopt_image_python
from proofmill.sandbox.env.python.install_plan import InstallPlan
from proofmill.sandbox.env.python.installer import InstalledPackages, Installer, InstallError
from proofmill.sandbox.env.setup_and_build import SetupError, run_setup, setup_inputs
from proofmill.sandbox.exec.protocol import (
    Backend,
    Sandbox,
    SandboxError,
    SandboxOptions,
    UnsupportedConfig,
)
from proofmill.sandbox.git.tree import Tree

logger = logging.getLogger(__name__)

_CACHE_FORMAT = 1
_LOCK_SECONDS = 10


class PythonLayer(NamedTuple):
    """A layer of Python packages: what was asked for, and what it holds."""

    key: str
    """Under which it is stored. Requests that led to the same packages share one."""
    request_key: str
    plan: InstallPlan
    installed: InstalledPackages


class ImageLayer(NamedTuple):
    """A layer whose Python and packages are those of an image."""

    key: str
    parent: str
    project: str
    """The name of the package that was installed from the image's own repository, or ""."""
    installed: InstalledPackages


def _load_installed(key: str) -> InstalledPackages | None:
    fields = cache.load_json("installed", key)
    if fields is None:
        return None
    return InstalledPackages(**fields)


def _stored_fields(installed: InstalledPackages) -> dict[str, object]:
    """Return the fields that are set. An older proofmill on the same cache knows fewer."""
    return {name: value for name, value in asdict(installed).items() if value}


def _contents_key(parent: str, plan: InstallPlan, installed: InstalledPackages) -> str:
    """Return a key that two layers share if only the spelling of their requirements differs."""
    lines = plan.needed | plan.wanted | plan.optional | plan.pins | plan.overrides
    # A version says nothing of what came from an address. And a package's build can write anywhere.
    sources = {line if "/" in line else name_of(line) for line in lines}
    return cache.key_of(
        parent,
        installed.python,
        installed.versions,
        sorted(sources),
        sorted(plan.build),
        asdict(plan.indexes),
        plan.exclude_newer,
        *plan.locales,
        *plan.scripts,
    )


def _versions_to_keep(base: PythonLayer, plan: InstallPlan) -> set[str]:
    """Return the base's versions of the packages whose requirements this plan leaves alone.

    Otherwise a change that adds one package would upgrade the rest, and take the blame.
    """
    old = base.plan
    edited_lines = (old.needed | old.wanted | old.pins) ^ (plan.needed | plan.wanted | plan.pins)
    edited = {name_of(line) for line in edited_lines}
    versions = base.installed.versions
    return {f"{name}=={version}" for name, version in versions.items() if name not in edited}


class Layers:
    """Builds layers on one back end, under one set of settings."""

    def __init__(
        self,
        backend: Backend,
        app_requirements: AppRequirements,
        limits: SandboxOptions,
        say: Callable[[str], None],
        rust: str | None,
    ) -> None:
        """`rust` is the version that the settings name."""
        self.backend = backend
        self.app_requirements = app_requirements
        self._limits = limits
        self._say = say
        self._rust = rust
        # Not kept on disk: the next run may find the package that was missing.
        self._setup_failures: dict[str, SetupFailure] = {}
        self._unfetchable: set[str] = set()

    def interpreter(self, wanted: str) -> str:
        """Return the path of a Python in this range or, if none fits, a request for uv to fetch."""
        interpreters = self.backend.interpreters()
        for version in allowed_versions(wanted, interpreters):
            return interpreters[version]
        return wanted

    def can_fetch(self, python: str) -> bool:
        """Fetch a Python that is not at hand, and return whether that worked."""
        parent = self.base_layer
        if python not in self._unfetchable:
            try:
                self._interpreter_layer(parent, python)
            except UnsupportedConfig as error:
                logger.debug("%s", error)
                self._unfetchable.add(python)
        return python not in self._unfetchable

    def _interpreter_layer(self, parent: str | None, python: str) -> str:
        def install(sandbox: Sandbox) -> None:
            Installer(sandbox, InstallPlan(), set()).fetch_python(python)

        key = cache.key_of(_CACHE_FORMAT, "python", parent or self.backend.identity(), python)
        self._ensure_layer(key, parent, install, f"Fetching Python {python}.")
        return key

    @contextmanager
    def open_tools(self, lines: set[str]) -> Iterator[Sandbox]:
        """Open an offline sandbox with these packages, and none of the project's."""
        try:
            key = self.python_layer(InstallPlan(needed=lines), message=None).key
        except InstallError as error:  # Neither the project nor the change asked for them.
            raise SandboxError(
                f"proofmill needs {', '.join(sorted(lines))} to read the project's settings, and "
                f"cannot install it. Check that the package index is reachable and has it.\n{error}"
            ) from None
        with closing(self.backend.open(SandboxOptions(environment=key))) as sandbox:
            yield sandbox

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

    def python_layer(
        self,
        plan: InstallPlan,
        base: PythonLayer | None = None,
        message: str | None = "Installing the project's dependencies.",
    ) -> PythonLayer:
        """Return the layer with these packages. It keeps the versions of `base` if it can."""
        python = self.interpreter(plan.python)
        parent = self.base_layer
        if python not in self.backend.interpreters().values():
            parent = self._interpreter_layer(parent, python)
        if self._rust:  # A dependency's build may need it too.
            parent = self._rust_layer(parent, self._rust)
        key = cache.key_of(
            _CACHE_FORMAT,
            parent or self.backend.identity(),
            python,
            sorted(plan.needed),
            sorted(plan.wanted),
            sorted(plan.pins),
            sorted(plan.build),
            [sorted(plan.added), sorted(plan.added & plan.for_linters)],
            sorted(plan.overrides),
            asdict(plan.indexes),
            plan.exclude_newer,
            *plan.locales,
            *plan.scripts,
            *(f"without {name}" for name in sorted(plan.excluded)),
            *(f"optional {line}" for line in sorted(plan.optional)),
        )
        preferred_pins: set[str] = set()
        if base and key != base.request_key:
            preferred_pins = _versions_to_keep(base, plan)
            key = cache.key_of(key, sorted(preferred_pins))

        def install(sandbox: Sandbox) -> None:
            installed = Installer(sandbox, plan, preferred_pins).install(python)
            cache.store_json("installed", key, _stored_fields(installed))

        foundation = cache.key_of(parent or self.backend.identity(), python)
        with cache.lock(key):
            installed = _load_installed(key)
            if installed:
                stored_key: str | None = key
                if not self.backend.has_environment(key):
                    stored_key = self._find_equal(key, _contents_key(foundation, plan, installed))
                if stored_key:
                    return PythonLayer(stored_key, key, plan, installed)
            if message:
                self._say(message)
            cache.store_json("contents", key, None)
            self.backend.build_environment(key, install, parent)
            installed = InstalledPackages(**cache.load_json("installed", key))
            stored_key = self._keep_one(key, _contents_key(foundation, plan, installed))
            return PythonLayer(stored_key, key, plan, installed)

    def image_layer(self, image: str) -> ImageLayer:
        """Return the layer of an image in SWE-bench's layout, or raise UnsupportedConfig."""
        wanted = self.app_requirements
        if wanted.system_packages or wanted.node or wanted.setup:
            raise UnsupportedConfig(
                "environment.image cannot be combined with system_packages, node or setup. "
                "Put what they would install into the image."
            )
        for service in wanted.services:
            self.backend.prepare_service(service.name, service.image, self._say)
        parent = self.backend.image_layer(image, self._say)
        key = cache.key_of(_CACHE_FORMAT, "image", parent)

        def install(sandbox: Sandbox) -> None:
            project, installed = adopt_image_python(sandbox, image)
            cache.store_json("image-packages", key, [project, _stored_fields(installed)])

        with cache.lock(key):
            is_known = cache.load_json("image-packages", key) is not None
            if not (is_known and self.backend.has_environment(key)):
                self.backend.build_environment(key, install, parent)
            project, fields = cache.load_json("image-packages", key)
        return ImageLayer(key, parent, project, InstalledPackages(**fields))

    def _keep_one(self, key: str, contents_key: str) -> str:
        """Remove a new layer if an equal one exists. Return the key of the one that stays."""
        equal = self._find_equal(key, contents_key)
        if equal:
            self.backend.remove_environment(key)
            return equal
        cache.store_json("contents", key, contents_key)
        cache.store_json("stored-as", contents_key, key)
        return key

    def _find_equal(self, key: str, contents_key: str) -> str | None:
        """Return the key of another layer with these contents, if there is one."""
        other: str | None = cache.load_json("stored-as", contents_key)
        if other is None or other == key:
            return None
        # Whoever holds its lock for long is building it anew, and may be waiting for ours.
        with suppress(Timeout), cache.lock(other).acquire(_LOCK_SECONDS):
            is_equal = cache.load_json("contents", other) == contents_key
            if is_equal and self.backend.has_environment(other):
                return other
        return None

    def _rust_layer(self, parent: str | None, version: str | None) -> str:
        key = cache.key_of(_CACHE_FORMAT, "rust", parent or self.backend.identity(), version)
        self._ensure_layer(key, parent, partial(install_rust, version=version), "Installing Rust.")
        return key

    def crates_layer(self, parent: str, plan: InstallPlan, tree: Tree) -> str:
        """Return the key of `parent` with the Rust and the crates that the plan's builds need."""
        if not self._rust:
            if not builds_with_rust(tree, plan):
                return parent
            parent = self._rust_layer(parent, stated_rust_version(tree))
        files = cargo_files(tree)
        if not files.named("Cargo.toml"):
            return parent
        key = cache.key_of(_CACHE_FORMAT, "crates", parent, files.digest())
        self._ensure_layer(key, parent, partial(fetch_crates, tree=tree), "Fetching crates.")
        return key

    def setup_layer(self, parent: str, tree: Tree) -> tuple[str, SetupFailure | None]:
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
