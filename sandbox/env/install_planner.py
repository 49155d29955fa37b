"""Makes a tree's install plan, from all that its files, its CI and its build back end say."""

import email
from collections.abc import Callable, Sequence
from typing import NamedTuple

from proofmill.sandbox.env.build_backend import BuildBackend
from proofmill.sandbox.env.discovery.model import ProjectStatements
from proofmill.sandbox.env.discovery.read_project_statements import read_statements
from proofmill.sandbox.env.discovery.recognise_test_calls import TestCommandError
from proofmill.sandbox.env.layers import Layers
from proofmill.sandbox.env.python.choose_python import lowest_first, minor_version
from proofmill.sandbox.env.python.declared_deps import ProjectMetadata, name_of, read_metadata
from proofmill.sandbox.env.python.indexes import read_indexes
from proofmill.sandbox.env.python.install_plan import (
    EnvironmentOverrides,
    InstallPlan,
    InstallPlanError,
    make_install_plan,
)
from proofmill.sandbox.env.python.installer import InstallError, refuse_new_variables
from proofmill.sandbox.env.python.uv_lock import apply_uv_lock
from proofmill.sandbox.exec.protocol import UnsupportedConfig
from proofmill.sandbox.git.tree import Tree


class PlannedTree(NamedTuple):
    """A tree's install plan, and what it was made from."""

    plan: InstallPlan
    project: ProjectMetadata
    statements: ProjectStatements


class InstallPlanner:
    """Makes the install plans of one project's trees, and holds each change to the base's terms."""

    def __init__(
        self,
        layers: Layers,
        overrides: EnvironmentOverrides,
        tagged_version: str | None,
        test_files: Callable[[Tree], Callable[[str], bool]],
    ) -> None:
        self._layers = layers
        self._overrides = overrides
        self._version = overrides.version or tagged_version
        self._test_files = test_files
        self._base_plan: InstallPlan | None = None  # Known even if it could not be installed.

    def set_base(self, tree: Tree) -> None:
        """Name the base. Its indexes stand for its plan until that is made, or if it cannot be."""
        self._base_plan = None
        if tree:
            self._base_plan = InstallPlan(indexes=read_indexes(tree, (), ()))

    def plan(self, tree: Tree, python: str, date: str | None, *, is_base: bool) -> PlannedTree:
        """Return what to install on one Python, as of one date."""
        project = self.metadata(tree, python, date)
        statements = self.statements(tree, [python])
        plan = make_install_plan(tree, project, self._overrides, self._test_files(tree), statements)
        plan.python = python
        plan.exclude_newer = date
        if "uv.lock" in tree and self._overrides.locked:
            apply_uv_lock(self._layers.backend, tree, plan)
        self._apply_base_terms(plan, is_base=is_base)
        return PlannedTree(plan, project, statements)

    def partial_plan(self, tree: Tree, python: str, *, is_base: bool) -> PlannedTree:
        """Return a plan in which any package may be left out, and the project is not built."""
        try:
            project = self.metadata(tree, python, None)
        except (InstallError, UnsupportedConfig):
            project = read_metadata(tree)
        overrides = EnvironmentOverrides(packages=self._overrides.packages, locked=False)
        plan = make_install_plan(tree, project, overrides, self._test_files(tree))
        plan.python = python
        plan.wanted |= plan.needed
        plan.needed, plan.build, plan.local = set(), set(), set()
        plan.must_build = False
        if project.name:
            # The marker never holds, so no dependency can bring in a release of the project.
            plan.overrides.add(f"{project.name}; sys_platform == 'never'")
        self._apply_base_terms(plan, is_base=is_base)
        return PlannedTree(plan, project, ProjectStatements())

    def metadata(self, tree: Tree, python: str, date: str | None) -> ProjectMetadata:
        """Return what a tree declares, with what its build back end adds, if that can answer."""
        project = read_metadata(tree)
        if not project.is_dynamic:
            return project
        build = BuildBackend(self._layers, tree, project, self.version_of(tree), self._base_plan)
        return build.metadata(python, date)

    def statements(self, tree: Tree, pythons: Sequence[str]) -> ProjectStatements:
        """Return what a tree states, for the lowest of these Pythons that it names."""
        versions = lowest_first(filter(None, map(minor_version, pythons)))
        versions = versions or list(self._layers.backend.interpreters())[:1]
        try:
            return read_statements(
                tree, versions, self._layers.open_tools, self._overrides.test_command
            )
        except TestCommandError as error:
            raise InstallPlanError(str(error)) from None

    def version_of(self, tree: Tree) -> str:
        """Return what a build is told if it would ask git for the project's version."""
        sdist_version = email.message_from_string(tree.text("PKG-INFO"))["Version"]
        return self._version or sdist_version or "0.0.0"

    def _apply_base_terms(self, plan: InstallPlan, *, is_base: bool) -> None:
        if is_base:
            self._base_plan = plan
        elif self._base_plan:
            _keep_base_terms(plan, self._base_plan)


def _keep_base_terms(plan: InstallPlan, base: InstallPlan) -> None:
    """Stop a change from taking away what its linters need, or redirecting credentials."""
    refuse_new_variables(plan, base)
    plan.indexes = plan.indexes.without_new_names(base.indexes)
    named = {name_of(line) for line in plan.needed | plan.wanted}
    dropped = {line for line in base.for_linters if name_of(line) not in named}
    # It may be bound to an index that only the base names.
    dropped = {line for line in dropped if name_of(line) not in base.indexes.bound}
    for lines in (plan.for_linters, plan.added, plan.wanted):
        lines.update(dropped)
