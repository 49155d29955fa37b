"""The protocol that every linter implements, and the scanner that runs one on a tree."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Protocol

from pydantic import BaseModel, ValidationError

from proofmill.evaluators.check_context import CheckContext
from proofmill.evaluators.checks.lint.disable_suppressions import Keep, Overlays
from proofmill.evaluators.checks.lint.linter_usage import LinterUsage
from proofmill.evaluators.checks.lint.stated_lint_calls import LintCall
from proofmill.evaluators.testfiles import is_auxiliary_path
from proofmill.sandbox import cache
from proofmill.sandbox.env.discovery.model import ProjectStatements
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.exec.protocol import Sandbox
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.tree import Tree, follow_links

logger = logging.getLogger(__name__)

_CACHE_FORMAT = 6
_SETTINGS_IN_CACHE_KEY = {"checks", "env", "test_paths", "timeout", "limits"}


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
    why_left_out: str = ""
    failure: ScanFailure | None = None


def merge_scans(scans: Iterable[Scan]) -> Scan:
    """Return the scans of several calls as one. An issue that two calls report counts once."""
    merged = Scan()
    for scan in scans:
        known = set(merged.issues)
        merged.issues += [issue for issue in scan.issues if issue not in known]
        merged.left_out += [path for path in scan.left_out if path not in merged.left_out]
        merged.why_left_out = merged.why_left_out or scan.why_left_out
        merged.failure = merged.failure or scan.failure
    return merged


@dataclass(frozen=True)
class LintSettings:
    """One side's way of running a linter."""

    tree: Tree
    """The tree whose settings files apply."""
    calls: tuple[LintCall, ...]


@dataclass(frozen=True, kw_only=True)
class ScanRequest:
    """What a linter needs for one scan."""

    sandbox: Sandbox
    environment: str
    """The key of the environment that the sandbox has."""
    tree: Tree
    """What the sandbox holds: the code to scan, with the linter settings that apply."""
    calls: Sequence[LintCall]
    seconds: float
    is_auxiliary: Callable[[str], bool]
    as_written: Tree
    """The same code with its own linter settings."""
    base: Tree
    """Where any code comes from that the linter loads as a plugin."""

    def nothing_to_check(self, tool: str, call: LintCall) -> Scan:
        """Return the scan of a call that names files, of which the tree has none."""
        if call.hook_files:
            return Scan()  # pre-commit skips such a hook.
        output = f"{call.source} names {', '.join(call.targets)}"
        return Scan(failure=ScanFailure(tool=tool, ending="finds no file to check", output=output))


@dataclass(frozen=True, kw_only=True)
class IssueContext:
    """What a linter may weigh when it decides whether a new issue counts."""

    old: Scan
    old_alike: Sequence[LintIssue]
    """The base's issues with the same code. For an issue in source, only those in source."""
    settings: LintSettings
    usage: LinterUsage
    text: str
    """The text of the issue's file."""
    line: str
    is_auxiliary: bool
    is_on_untouched_line: bool
    is_left_uninstalled: Callable[[str], bool]
    """Tells whether a module comes from a package that is declared, but not installed here."""


class Linter(Protocol):
    """A tool that reads code and reports errors in it."""

    name: str

    def applies_to(self, tree: Tree) -> bool:
        """Return whether the tree has anything for this linter to read."""

    def calls(
        self, statements: ProjectStatements, args: Sequence[str], tree: Tree
    ) -> tuple[LintCall, ...]:
        """Return how a tree with these statements calls the linter. `args` are the settings'."""

    def options_for_python(self, version: str) -> tuple[str, ...]:
        """Return the options by which it checks code for a Python such as "3.11"."""

    def runs_project_code(self, tree: Tree, calls: Sequence[LintCall]) -> bool:
        """Return whether each scan needs a new sandbox, with the project installed in it."""

    def reproduce(self, file: str, calls: Sequence[LintCall]) -> str:
        """Return a command line that shows the issues in this file."""

    def settings(self, tree: Tree, calls: Sequence[LintCall]) -> dict[str, object]:
        """Return each file that configures the linter, with the part of it that does."""

    def referenced_files(self, base: Tree, tree: Tree, calls: Sequence[LintCall]) -> set[str]:
        """Return the further changed files that may steer the linter, but may also be code.

        A scan is made with each side's version, so a wrong guess hides no error.
        """

    def scan(self, request: ScanRequest) -> Scan:
        """Run the linter."""

    def without_suppression_comments(self, change: Change, tree: Tree, keep: Keep) -> Overlays:
        """Return overlays that disable the suppression comments which the change touched."""

    def without_any_suppression_comment(self, text: str) -> str:
        """Return a file's text with all its suppression comments disabled."""

    def without_other_suppressions(self, base: Tree, tree: Tree) -> dict[str, str | None]:
        """Return an overlay that undoes whatever else the change did to silence the linter."""

    def excuses(self, issue: LintIssue, context: IssueContext) -> bool:
        """Return whether a new issue says more about our way to run the linter than the change."""


def with_settings(linter: Linter, tree: Tree, settings: LintSettings) -> Tree:
    """Return the tree with another's settings files, and with whatever those are links to."""
    own = linter.settings(tree, settings.calls)
    wanted = linter.settings(settings.tree, settings.calls)
    restored = []
    for path in {*own, *wanted}:
        if own.get(path) != wanted.get(path):
            restored += follow_links(settings.tree, path)
    return tree.overlay({path: settings.tree.get(path) for path in restored})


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
        return is_test_file or is_auxiliary_path(path)

    def scan(
        self, tree: Tree, settings: LintSettings, environment: Environment | None = None
    ) -> Scan:
        """Scan a tree under these settings, whichever it has itself.

        The change's environment is used, unless another is given.
        """
        if not tree or not self._linter.applies_to(tree):
            return Scan()
        environment = environment or self._context.environment
        configured = with_settings(self._linter, tree, settings)
        calls = settings.calls
        if self._linter.runs_project_code(configured, calls):
            environment = self._with_local_projects(environment, tree)

        key = self._cache_key(configured, tree, calls, environment)
        known = self._failed.get(key) or _load_scan(key)
        if known:
            logger.debug("%s: reusing scan %s", self._linter.name, key)
            return known
        scan = self._run(configured, tree, calls, environment)
        if scan.failure:
            self._failed[key] = scan
        else:
            cache.store_json("scans", key, scan.model_dump())
        return scan

    def _with_local_projects(self, environment: Environment, tree: Tree) -> Environment:
        """Return the environment set to install the projects that this tree has."""
        own = environment.install_plan.local
        local = set()
        for path in {*own, *self._context.base_environment.install_plan.local}:
            is_project = f"{path}/pyproject.toml" in tree or f"{path}/setup.py" in tree
            if is_project or path in tree or (path == "." and path in own):
                local.add(path)
        return replace(environment, install_plan=replace(environment.install_plan, local=local))

    def _cache_key(
        self, configured: Tree, tree: Tree, calls: Sequence[LintCall], environment: Environment
    ) -> str:
        """Return a key that covers everything on which the scan's result depends."""
        settings = self._context.input.settings
        relevant = settings.model_dump(mode="json", include=_SETTINGS_IN_CACHE_KEY, by_alias=True)
        if "test-strength" not in settings.checks.added:
            del relevant["checks"]["test-strength"]  # Or `--strength` would scan the base anew.
        python_files = [path for path in tree if path.endswith((".py", ".pyi"))]
        return cache.key_of(
            _CACHE_FORMAT,
            self._linter.name,
            environment.key,
            sorted(environment.install_plan.local),
            [configured.digest(), tree.digest(), self._context.input.change.base.digest()],
            [asdict(replace(call, variables=dict(call.variables))) for call in calls],
            sorted(path for path in python_files if self.is_auxiliary(path)),
            relevant,
        )

    def _run(
        self, configured: Tree, tree: Tree, calls: Sequence[LintCall], environment: Environment
    ) -> Scan:
        logger.debug("%s: scanning tree %s", self._linter.name, configured.digest())
        options = self._context.input.settings.checks.options(self._linter.name)
        with self._open_sandbox(configured, tree, calls, environment) as sandbox:
            request = ScanRequest(
                sandbox=sandbox,
                environment=environment.key,
                tree=configured,
                calls=calls,
                seconds=self._context.runtime.seconds_for(options),
                is_auxiliary=self.is_auxiliary,
                as_written=tree,
                base=self._context.input.change.base,
            )
            return self._linter.scan(request)

    @contextmanager
    def _open_sandbox(
        self, configured: Tree, tree: Tree, calls: Sequence[LintCall], environment: Environment
    ) -> Iterator[Sandbox]:
        runtime = self._context.runtime
        if self._linter.runs_project_code(configured, calls):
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
