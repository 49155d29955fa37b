"""The protocol that every linter implements, and the scanner that runs one on a tree."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from pydantic import BaseModel, ValidationError

from proofmill.evaluators.check_context import CheckContext
from proofmill.evaluators.checks.lint.disable_suppressions import Overlays
from proofmill.sandbox import cache
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.exec.protocol import Sandbox
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.tree import Tree

logger = logging.getLogger(__name__)

_CACHE_FORMAT = 3
_SETTINGS_IN_CACHE_KEY = {"checks", "env", "test_paths", "timeout", "limits"}
_AUXILIARY = re.compile(
    r"(_?(docs?|examples?|samples?|demos?|scripts?|tools|bench\w*|build|ci)/.*)|setup\.py|noxfile\.py"
)


class LintIssue(BaseModel, frozen=True):
    """One error that a linter reports. An unknown file is "", and an unknown line is 0."""

    file: str
    line: int
    code: str
    """The linter's own name for the rule."""
    message: str


class ScanFailure(BaseModel, frozen=True):
    """Why a linter gave no complete report."""

    tool: str
    ending: str
    """Completes a sentence that starts with the tool's name, such as "timed out"."""
    output: str
    program_missing: bool = False

    def __str__(self) -> str:
        return f"{self.tool} {self.ending}: {self.output}".strip(": ")


class Scan(BaseModel):
    """The result of running a linter on one tree."""

    issues: list[LintIssue] = []
    left_out: list[str] = []
    """Files and folders that the linter could not read together with the rest."""
    failure: ScanFailure | None = None


@dataclass(frozen=True)
class ScanRequest:
    """What a linter needs for one scan."""

    sandbox: Sandbox
    environment: str
    """The key of the environment that the sandbox has."""
    tree: Tree
    """What the sandbox holds: the code to scan, with the linter settings that apply."""
    args: Sequence[str]
    seconds: float
    is_auxiliary: Callable[[str], bool]
    as_written: Tree
    """The same code with its own linter settings."""


class Linter(Protocol):
    """A tool that reads code and reports errors in it."""

    name: str
    runs_project_code: bool
    """If true, each scan gets a new sandbox, with the project installed in it."""

    def applies_to(self, tree: Tree) -> bool:
        """Return whether the tree has anything for this linter to read."""

    def reproduce(self, file: str) -> str:
        """Return a command line that shows the issues in this file."""

    def settings(self, tree: Tree) -> dict[str, object]:
        """Return each file that configures the linter, with the part of it that does."""

    def scan(self, request: ScanRequest) -> Scan:
        """Run the linter."""

    def without_suppression_comments(self, change: Change, tree: Tree) -> Overlays:
        """Return overlays that disable the suppression comments which the change touched."""

    def without_other_suppressions(self, base: Tree, tree: Tree) -> dict[str, str | None]:
        """Return an overlay that undoes whatever else the change did to silence the linter."""

    def excuses(
        self, issue: LintIssue, old: Scan, settings_tree: Tree, text: str, is_auxiliary: bool
    ) -> bool:
        """Return whether a new issue says more about how we run the linter than about the change.

        `text` and `is_auxiliary` describe the issue's file.
        """


class Scanner:
    """Runs one linter on trees. Complete scans are cached on disk; failed ones are not."""

    def __init__(self, context: CheckContext, linter: Linter) -> None:
        self._context = context
        self._linter = linter
        self._failed: dict[str, Scan] = {}

    @property
    def any_failed(self) -> bool:
        """True if any scan so far has failed."""
        return bool(self._failed)

    def is_auxiliary(self, path: str) -> bool:
        """Return whether a file is a test, an example, a script or the like."""
        is_test_file = self._context.input.test_files.is_test_file(path)
        return is_test_file or _AUXILIARY.fullmatch(path) is not None

    def scan(self, tree: Tree, settings_tree: Tree, environment: Environment | None = None) -> Scan:
        """Scan `tree` under the linter settings of `settings_tree`.

        The change's environment is used, unless another is given.
        """
        if not tree or not self._linter.applies_to(tree):
            return Scan()
        environment = environment or self._context.environment
        if self._linter.runs_project_code:
            environment = self._with_local_projects(environment, tree)
        configured = self._with_settings(tree, settings_tree)

        key = self._cache_key(configured, tree, environment)
        known = self._failed.get(key) or _load_scan(key)
        if known:
            logger.debug("%s: reusing scan %s", self._linter.name, key)
            return known
        scan = self._run(configured, tree, environment)
        if scan.failure:
            self._failed[key] = scan
        else:
            cache.store_json("scans", key, scan.model_dump())
        return scan

    def _with_settings(self, tree: Tree, settings_tree: Tree) -> Tree:
        own = self._linter.settings(tree)
        wanted = self._linter.settings(settings_tree)
        differing = [path for path in {*own, *wanted} if own.get(path) != wanted.get(path)]
        return tree.overlay({path: settings_tree.get(path) for path in differing})

    def _with_local_projects(self, environment: Environment, tree: Tree) -> Environment:
        """Return the environment set to install the projects that this tree has."""
        own = environment.install_plan.local
        local = set()
        for path in {*own, *self._context.base_environment.install_plan.local}:
            is_project = f"{path}/pyproject.toml" in tree or f"{path}/setup.py" in tree
            if is_project or path in tree or (path == "." and path in own):
                local.add(path)
        return replace(environment, install_plan=replace(environment.install_plan, local=local))

    def _cache_key(self, configured: Tree, tree: Tree, environment: Environment) -> str:
        """Return a key that covers everything on which the scan's result depends."""
        settings = self._context.input.settings
        python_files = [path for path in tree if path.endswith((".py", ".pyi"))]
        return cache.key_of(
            _CACHE_FORMAT,
            self._linter.name,
            environment.key,
            sorted(environment.install_plan.local),
            [configured.digest(), tree.digest()],
            sorted(path for path in python_files if self.is_auxiliary(path)),
            settings.model_dump(mode="json", include=_SETTINGS_IN_CACHE_KEY),
        )

    def _run(self, configured: Tree, tree: Tree, environment: Environment) -> Scan:
        logger.debug("%s: scanning tree %s", self._linter.name, configured.digest())
        options = self._context.input.settings.checks.options(self._linter.name)
        with self._open_sandbox(configured, tree, environment) as sandbox:
            request = ScanRequest(
                sandbox=sandbox,
                environment=environment.key,
                tree=configured,
                args=options.args,
                seconds=self._context.runtime.seconds_for(options),
                is_auxiliary=self.is_auxiliary,
                as_written=tree,
            )
            return self._linter.scan(request)

    @contextmanager
    def _open_sandbox(
        self, configured: Tree, tree: Tree, environment: Environment
    ) -> Iterator[Sandbox]:
        runtime = self._context.runtime
        if self._linter.runs_project_code:
            with closing(runtime.workspace(environment, tree, bare=True)) as workspace:
                sandbox = workspace.fresh()
                sandbox.load(configured)
                yield sandbox
        else:
            sandbox = runtime.lint_sandbox(environment)
            # A file's time follows from its content, so mypy's cache notices every edit.
            sandbox.load(configured, content_times=True)
            yield sandbox


def _load_scan(key: str) -> Scan | None:
    try:
        return Scan.model_validate(cache.load_json("scans", key))
    except ValidationError:
        return None


def has_python_files(tree: Tree) -> bool:
    """Return whether the tree has any Python source or stub."""
    return any(path.endswith((".py", ".pyi")) for path in tree)
