"""What lies under a project's Python packages, and what `setup` adds on top of them."""

import email
import json
import re
import tomllib
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from proofmill.sandbox import cache
from proofmill.sandbox.env.app_requirements import AppRequirements, SetupFailure
from proofmill.sandbox.env.node import install_node
from proofmill.sandbox.env.python.install_plan import InstallPlan, make_install_plan
from proofmill.sandbox.env.python.installer import Installed, Installer, InstallError
from proofmill.sandbox.env.python.metadata import ProjectMetadata, read_metadata
from proofmill.sandbox.env.python.overrides import EnvironmentOverrides
from proofmill.sandbox.env.python.requirements import name_of
from proofmill.sandbox.env.setup_and_build import SetupFailed, run_setup, setup_inputs
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import Backend, Layout, Sandbox, SandboxOptions
from proofmill.sandbox.git.tree import Tree

_LAYER_FORMAT = 1


class Layers:
    def __init__(
        self,
        backend: Backend,
        needs: AppRequirements,
        limits: SandboxOptions,
        say: Callable[[str], None],
    ) -> None:
        self._backend = backend
        self._needs = needs
        self._limits = limits
        self._say = say
        # Not on disk: the next run may find the package that was missing.
        self._faults: dict[str, SetupFailure] = {}

    @cached_property
    def foundation(self) -> str | None:
        """The key of the environment with the system packages and Node, if any are asked for."""
        backend, version = self._backend, self._needs.node
        self._prepare_services()
        packages = sorted(set(self._needs.system_packages))
        system = backend.system_layer(packages, self._say) if packages else None
        if version is None:
            return system
        key = cache.key_of(_LAYER_FORMAT, "node", backend.identity(), system, version)
        self._provide(
            key, f"Installing Node {version}.", lambda s: install_node(s, version), system
        )
        return key

    def _prepare_services(self) -> None:
        for service in self._needs.services:
            self._backend.prepare_service(service.name, service.image, self._say)

    def with_setup(self, parent: str, tree: Tree) -> tuple[str, SetupFailure | None]:
        """The key of `parent` with what `setup` makes; or `parent`, and why `setup` failed."""
        if not self._needs.setup:
            return parent, None
        inputs = setup_inputs(tree, self._needs)
        key = cache.key_of(_LAYER_FORMAT, "setup", parent, list(self._needs.setup), inputs.digest())
        if key not in self._faults:
            try:
                self._provide(
                    key, "Running setup.", lambda s: run_setup(s, inputs, self._needs), parent
                )
                return key, None
            except SetupFailed as failed:
                self._faults[key] = failed.fault
        return parent, self._faults[key]

    def _provide(
        self, key: str, news: str, install: Callable[[Sandbox], object], parent: str | None
    ) -> None:
        with cache.lock(key):
            if not self._backend.has_environment(key):
                self._say(news)
                self._backend.build_environment(key, install, parent, self._limits)


# Provides a tree's environment, built once for each set of dependencies.

_FORMAT = 1
_VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "VCS_VERSIONING_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)
_EXTRA_MARKER = re.compile(r"""extra\s*==\s*["']([^"']+)["']""")


@dataclass(frozen=True)
class Environment:
    key: str
    name: str
    install_plan: InstallPlan
    installed: Installed
    version: str
    """What a build is told if it would ask git for the project's version."""
    key_before_setup: str = ""
    """For tools that must not run where a command of the project has."""
    setup_failure: SetupFailure | None = None

    @property
    def has_setup(self) -> bool:
        return self.key_before_setup not in ("", self.key)


def build_variables(layout: Layout, version: str) -> dict[str, str]:
    return {
        "PYTHONPATH": f"{layout.env}/build",
        "PATH": f"{layout.env}/build/bin:{layout.env}/venv/bin:{layout.system_path}",
        **dict.fromkeys(_VERSION_VARIABLES, version),
    }


class Environments:
    def __init__(
        self,
        backend: Backend,
        overrides: EnvironmentOverrides,
        tagged_version: str | None,
        say: Callable[[str], None],
        needs: AppRequirements | None = None,
        limits: SandboxOptions | None = None,
    ) -> None:
        self.backend = backend
        self.needs = needs or AppRequirements()
        self.layers = Layers(backend, self.needs, limits or SandboxOptions(), say)
        self._overrides = overrides
        self._version = overrides.version or tagged_version
        self._say = say
        self._first: Environment | None = None
        self._recent: deque[tuple[Tree, Environment]] = deque(maxlen=4)

    def provide(self, tree: Tree) -> Environment:
        """Raises InstallError if the tree's dependencies are at fault, else SandboxError.

        A `setup` that fails raises nothing, since it cannot work before its files are written.
        """
        found = next((known for old, known in list(self._recent) if old is tree), None)
        if found is None:
            self._recent.append((tree, found := self._work_out(tree)))
        return found

    def _work_out(self, tree: Tree) -> Environment:
        try:
            tomllib.loads(tree.text("pyproject.toml"))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InstallError(f"pyproject.toml is not valid TOML: {error}") from None
        released = email.message_from_string(tree.text("PKG-INFO"))["Version"]
        version = self._version or released or "0.0.0"
        project = read_metadata(tree)
        if project.computed:
            project = self._ask_build(tree, project, version)
        install_plan = make_install_plan(tree, project, self._overrides)
        key, installed = self._build(install_plan)
        whole, fault = self.layers.with_setup(key, tree)
        environment = Environment(whole, project.name, install_plan, installed, version, key, fault)
        self._first = self._first or environment
        return environment

    def _versions_to_keep(self, install_plan: InstallPlan) -> set[str]:
        """The base's, so that adding one package does not upgrade the rest and take the blame."""
        if self._first is None:
            return set()
        old = self._first.install_plan
        lines = (old.needed | old.wanted | old.pins) ^ (
            install_plan.needed | install_plan.wanted | install_plan.pins
        )
        edited = set(map(name_of, lines))
        versions = self._first.installed.versions
        return {f"{name}=={version}" for name, version in versions.items() if name not in edited}

    def _build(self, install_plan: InstallPlan) -> tuple[str, Installed]:
        python, parent = self.interpreter(install_plan.python), self.layers.foundation
        lists = (
            install_plan.needed,
            install_plan.wanted,
            install_plan.pins,
            install_plan.build,
            install_plan.index_options,
        )
        key = cache.key_of(_FORMAT, parent or self.backend.identity(), python, *map(sorted, lists))

        def install(sandbox: Sandbox) -> None:
            installer = Installer(sandbox, install_plan, self._versions_to_keep(install_plan))
            cache.store_json("installed", key, asdict(installer.install(python)))

        with cache.lock(key):
            if cache.load_json("installed", key) is None or not self.backend.has_environment(key):
                self._say("Installing the project's dependencies.")
                self.backend.build_environment(key, install, parent)
            return key, Installed(**cache.load_json("installed", key))

    def interpreter(self, wanted: str) -> str:
        """A path inside the sandbox or, where none fits, a request for uv to fetch one."""
        exact = re.fullmatch(r"(\d+\.\d+)(\.\d+)?", wanted)
        try:
            allowed = SpecifierSet(f"=={exact[1]}.*" if exact else wanted)
        except InvalidSpecifier:
            allowed = SpecifierSet()
        for version, path in self.backend.interpreters().items():
            if f"{version}.0" in allowed or f"{version}.99" in allowed:
                return path
        return wanted

    def _ask_build(self, tree: Tree, project: ProjectMetadata, version: str) -> ProjectMetadata:
        """For setup.py and dynamic metadata. If the build cannot answer, the guess stands."""
        # By the whole tree, since a setup.py can read any file.
        key = cache.key_of(_FORMAT, self.backend.identity(), self._overrides.python, tree.digest())
        answer = cache.load_json("metadata", key)
        if answer is None:
            answer = self._run_build(tree, project, version)
            if "metadata" not in answer and answer.get("build"):
                more = replace(project, build=[*project.build, *answer["build"]])
                answer = self._run_build(tree, more, version)
            if "metadata" not in answer:
                return project
            cache.store_json("metadata", key, answer)
        return _with_metadata(project, answer["metadata"], answer["build"])

    def _run_build(self, tree: Tree, project: ProjectMetadata, version: str) -> dict[str, Any]:
        python = self._overrides.python or project.python
        key, _ = self._build(InstallPlan(python=python, build=set(project.build)))
        with closing(self.backend.open(SandboxOptions(environment=key))) as sandbox:
            layout = sandbox.layout
            script, answer = f"{layout.own}/ask_build.py", f"{layout.own}/answer.json"
            sandbox.load(tree)
            sandbox.write(
                script, inside_source("proofmill.sandbox.exec.inside", "build_metadata").encode()
            )
            argv = ["python", script, json.dumps(project.backend, default=str), answer]
            sandbox.run(argv, timeout=300, variables=build_variables(layout, version))
            try:
                return dict(json.loads(sandbox.read(answer) or b"{}"))
            except (ValueError, TypeError):
                return {}


def _with_metadata(project: ProjectMetadata, metadata: str, build: list[str]) -> ProjectMetadata:
    fields = email.message_from_string(metadata)
    runtime: list[str] = []
    extras: dict[str, list[str]] = {
        canonicalize_name(e): [] for e in fields.get_all("Provides-Extra", [])
    }
    for line in fields.get_all("Requires-Dist", []):
        always = _EXTRA_MARKER.sub("python_version >= '3'", line)
        for extra in _EXTRA_MARKER.findall(line):
            extras.setdefault(canonicalize_name(extra), []).append(always)
        if always == line:
            runtime.append(line)
    return replace(
        project,
        name=canonicalize_name(fields["Name"] or ""),
        python=project.python or fields["Requires-Python"] or "",
        runtime=runtime,
        extras=extras,
        build=[*project.build, *build],
    )
