"""Runs mypy on as much of the project as it can read in one run."""

import fnmatch
import logging
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from proofmill.evaluators.checks.lint.disable_suppressions import Overlays, remove_changed_comments
from proofmill.evaluators.checks.lint.linter import (
    LintIssue,
    Scan,
    ScanFailure,
    ScanRequest,
    has_python_files,
)
from proofmill.evaluators.formatting import clip
from proofmill.sandbox import cache
from proofmill.sandbox.exec.protocol import CommandResult
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_toml_and_ini import Table, read_ini, read_toml, table
from proofmill.sandbox.git.tree import Tree, folders_of, is_safe_path

logger = logging.getLogger(__name__)

_SETTINGS_FILES = ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg")
_DEFAULT_ARGS = ("--ignore-missing-imports", "--disable-error-code=var-annotated")
# The output is text, because the versions that projects pin may not offer JSON.
_OUTPUT_ARGS = (
    "--no-pretty",
    "--no-color-output",
    "--error-summary",
    "--show-error-codes",
    "--hide-error-context",
    "--soft-error-limit=-1",
)
_ERROR = re.compile(
    r"^(.+?\.pyi?)(?::(\d+))?(?::\d+)*: error: (.*?)(?:  \[([\w-]+)\])?$", re.MULTILINE
)
_FINISHED = re.compile(r"^(Success: no issues|Found \d+ errors? .*\(checked \d+)", re.MULTILINE)
_TARGET_MISSING = re.compile(r"(?i)can(no|')t (read file|find package|find module ')")
_SUPPRESSION = re.compile(r"#\s*(type:\s*ignore|mypy:)")
_NO_TYPE_CHECK = re.compile(r"(?m)^[ \t]*@(\w+\.)?no_type_check\b.*")
_ASKS_FOR_ANNOTATIONS = {"no-untyped-def", "no-untyped-call", "var-annotated", "type-arg"}

_MAX_RUNS = 40
_OUTPUT_LIMIT = 2**25
_CACHE_FOLDER = "mypy"
_CACHE_SIZE_LIMIT = 512 * 2**20


class Mypy:
    """The `mypy` linter."""

    name = "mypy"
    runs_project_code = False

    def applies_to(self, tree: Tree) -> bool:
        return has_python_files(tree)

    def reproduce(self, file: str) -> str:
        return f"mypy {file}"

    def settings(self, tree: Tree) -> dict[str, object]:
        config = _find_config(tree)
        if not config.path:
            return {}
        settings: dict[str, object] = {config.path: config.values}
        # A plugin is code that mypy runs, so it too must be the base's.
        for path in re.findall(r"(?:\./)?([\w/.-]+\.py)\b", str(config.values.get("plugins", ""))):
            if path in tree:
                settings[path] = tree.get(path)
        return settings

    def scan(self, request: ScanRequest) -> Scan:
        with _seeded_cache(request):
            return _MypyScan(request).run()

    def without_suppression_comments(self, change: Change, tree: Tree) -> Overlays:
        return remove_changed_comments(change, tree, _SUPPRESSION)

    def without_other_suppressions(self, base: Tree, tree: Tree) -> dict[str, str | None]:
        return undo_typing_escapes(base, tree)

    def excuses(
        self, issue: LintIssue, old: Scan, settings_tree: Tree, text: str, is_auxiliary: bool
    ) -> bool:
        if issue.code == "import-untyped":
            return True
        if issue.code in ("import-not-found", "import"):
            return any(known.message == issue.message for known in old.issues)
        config = _find_config(settings_tree)
        if not is_auxiliary or config.names_targets:
            return False
        # Few projects type-check their tests or examples. The base shows what this one tolerates.
        folder = _top_folder(issue.file)
        tolerated = {known.code for known in old.issues if _top_folder(known.file) == folder}
        if issue.code in _ASKS_FOR_ANNOTATIONS:
            return bool(tolerated & _ASKS_FOR_ANNOTATIONS)
        if issue.code in tolerated and "test" in folder:
            return True
        is_annotated = "->" in text
        return not is_annotated and not config.path


def undo_typing_escapes(base: Tree, tree: Tree) -> dict[str, str | None]:
    """Return an overlay without the stubs and `@no_type_check` decorators that `tree` adds."""
    overlay: dict[str, str | None] = {}
    for path in base.differences(tree):
        if path.endswith(".pyi") and path not in base and path.removesuffix("i") in tree:
            overlay[path] = None  # A type checker reads a stub in place of its module.
        elif path.endswith(".py"):
            text, decorators = _NO_TYPE_CHECK.subn("", tree.text(path))
            if decorators > len(_NO_TYPE_CHECK.findall(base.text(path))):
                overlay[path] = text
    return overlay


@dataclass(frozen=True)
class _MypyConfig:
    """A tree's mypy settings. The path is "" if it has none."""

    path: str
    values: Table

    @property
    def names_targets(self) -> bool:
        """True if the settings say what to check."""
        return any(key in self.values for key in ("files", "packages", "modules"))

    def entries(self, key: str) -> list[str]:
        """Return a setting that holds a list, which an INI file writes as one string."""
        value = self.values.get(key, [])
        if not isinstance(value, list):
            value = re.split(r"[,:]", str(value))
        words = [str(word).strip() for word in value]
        return [word.replace("$MYPY_CONFIG_FILE_DIR", ".") for word in words if word]


def _find_config(tree: Tree) -> _MypyConfig:
    for path in _SETTINGS_FILES:
        if path == "pyproject.toml":
            values = table(read_toml(tree, path), "tool", "mypy")
        else:
            sections = read_ini(tree, path)
            values = {name: sections[name] for name in sections if name.startswith("mypy")}
            values.update(sections.get("mypy", {}))
        if values:
            return _MypyConfig(path, values)
    return _MypyConfig("", {})


class _MypyScan:
    """One scan. A single file that mypy cannot read stops it, so it is run again without."""

    def __init__(self, request: ScanRequest) -> None:
        self._request = request
        self._config = _find_config(request.tree)
        self._own_config = _find_config(request.as_written)
        self._python = f"{request.sandbox.layout.env}/venv/bin/python"
        self._scan = Scan()
        self._targets_moved = False
        self._use_interpreter_version = False

    def run(self) -> Scan:
        for _ in range(_MAX_RUNS):
            result = self._run_mypy()
            issues = self._parse_issues(result)
            if result.limit is None and not result.truncated and _FINISHED.search(result.stdout):
                self._scan.issues += [issue for issue in issues if issue.file in self._request.tree]
                return self._scan
            if not self._work_around(result, issues):
                break
        output = clip(result.output, 600)
        self._scan.failure = ScanFailure(tool=Mypy.name, ending=result.ending, output=output)
        return self._scan

    def _work_around(self, result: CommandResult, issues: list[LintIssue]) -> bool:
        """Adjust the next run to what stopped this one. Return False if nothing can help."""
        scan = self._scan
        if not self._targets_moved and _TARGET_MISSING.search(result.output):
            self._targets_moved = True
            # That is the tree's fault, unless it is scanned under another tree's settings.
            if self._config.path and self._config == self._own_config:
                message = "mypy's settings name a file, folder or module that does not exist"
                path = self._config.path
                scan.issues.append(LintIssue(file=path, line=1, code="settings", message=message))
            return True

        blockers = [issue for issue in issues if issue.file in self._request.tree]
        if issues and not blockers and not self._use_interpreter_version:
            self._use_interpreter_version = True  # A dependency is newer than `python_version`.
            return True

        scan.issues += [issue for issue in blockers if issue.line and issue not in scan.issues]
        paths = {self._path_to_leave_out(issue) for issue in blockers} - set(scan.left_out)
        if result.limit or not paths:
            return False
        logger.debug("mypy: running again without %s", sorted(paths))
        scan.left_out += sorted(paths)
        return True

    def _path_to_leave_out(self, blocker: LintIssue) -> str:
        """Return the blocker's file or, if two modules have one name, an auxiliary folder."""
        if blocker.line:
            return blocker.file
        files = [blocker.file]
        duplicate = re.search(r'also at "(?:\./)?(.+?)"', blocker.message)
        if duplicate:
            files.append(duplicate[1])
        auxiliary = [file for file in files if self._request.is_auxiliary(file)]
        if not auxiliary:
            return blocker.file
        # Tests are worth more than other auxiliary folders, such as docs and examples.
        file = min(auxiliary, key=lambda path: "test" in _top_folder(path))
        # Take the widest folder that holds no source. In a workspace, that is not a top one.
        for folder in reversed(list(folders_of(file))):
            if self._request.is_auxiliary(f"{folder}/_.py"):
                return folder
        return file

    def _run_mypy(self) -> CommandResult:
        request = self._request
        argv = [self._python, "-I", "-m", "mypy", *self._options(), *request.args]
        variables = {}
        if not self._args_name_targets():
            if self._targets_moved:
                argv += self._moved_targets()
                variables["MYPYPATH"] = ":".join(self._own_config.entries("mypy_path"))
            elif not self._config.names_targets:
                argv.append(".")

        def run(argv: list[str]) -> CommandResult:
            return request.sandbox.run(
                argv, timeout=request.seconds, variables=variables, output_limit=_OUTPUT_LIMIT
            )

        result = run(argv)
        # The cache repeats a moved module's errors under its old path, where they would be lost.
        files = {issue.file for issue in self._parse_issues(result)}
        if any(is_safe_path(file) and file not in request.tree for file in files):
            result = run([*argv, "--cache-dir=/dev/null"])
        return result

    def _options(self) -> list[str]:
        sandbox = self._request.sandbox
        options = [
            f"--config-file={self._config.path}",
            *_OUTPUT_ARGS,
            f"--cache-dir={sandbox.layout.own}/{_CACHE_FOLDER}",
            f"--python-executable={self._python}",
        ]
        if not self._config.path:
            options += _DEFAULT_ARGS
        options += [f"--exclude=(^|^\\./){re.escape(path)}(/|$)" for path in self._scan.left_out]
        if self._use_interpreter_version:
            script = "import sys; print(*sys.version_info[:2], sep='.', end='')"
            version = sandbox.run([self._python, "-c", script], timeout=60).stdout
            options += ["--python-version", version]
        return options

    def _args_name_targets(self) -> bool:
        targets = {"-p", "-m"}
        for path in self._request.tree:
            targets.update([path, _top_folder(path), f"{_top_folder(path)}/"])
        return any(arg in targets for arg in self._request.args)

    def _moved_targets(self) -> list[str]:
        """Return what to check when the settings name something that is gone.

        That is what is left of their targets, and what the tree's own settings name.
        """
        modules = [f"--package={name}" for name in self._own_config.entries("packages")]
        modules += [f"--module={name}" for name in self._own_config.entries("modules")]
        if modules:
            return modules
        tree = self._request.as_written
        existing = {*tree, *tree.folders, "."} - {""}
        globs = self._config.entries("files") + (self._own_config.entries("files") or ["."])
        paths: set[str] = set()
        for glob in globs:
            paths.update(fnmatch.filter(existing, posixpath.normpath(glob).replace("**/", "*")))
        if "." in paths:
            return ["."]
        return sorted(path for path in paths if paths.isdisjoint(folders_of(path)))

    def _parse_issues(self, result: CommandResult) -> list[LintIssue]:
        root = f"{self._request.sandbox.layout.work}/"
        return [
            LintIssue(
                file=file.removeprefix(root).removeprefix("./"),
                line=int(line or 0),
                code=code or "error",
                message=message,
            )
            for file, line, message, code in _ERROR.findall(result.output)
        ]


@contextmanager
def _seeded_cache(request: ScanRequest) -> Iterator[None]:
    """Carry mypy's cache from one sandbox to the next, as most of a cold run goes on libraries.

    A cache is saved only from a sandbox in which mypy has scanned once, with no plugin, so no
    code of any project can have written to it.
    """
    sandbox = request.sandbox
    folder = sandbox.layout.own
    values = _find_config(request.tree).values
    key = cache.key_of(request.environment, str(values), list(request.args))
    is_first_scan = sandbox.run(["mkdir", f"{folder}/{_CACHE_FOLDER}"], timeout=60).ok
    if not is_first_scan:
        yield
        return
    archive = cache.load_bytes("mypy", key)
    if archive:
        logger.debug("mypy: starting from the saved cache %s", key)
        sandbox.run(["tar", "-xC", folder], timeout=300, stdin=archive)
    yield
    if archive or values.get("plugins"):
        return
    if sandbox.run(["tar", "-cf", f"{folder}/seed", "-C", folder, _CACHE_FOLDER], timeout=300).ok:
        archive = sandbox.read(f"{folder}/seed", _CACHE_SIZE_LIMIT)
        if archive:
            cache.store_bytes("mypy", key, archive)


def _top_folder(path: str) -> str:
    return path.partition("/")[0]
