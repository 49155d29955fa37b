"""Makes one call of mypy, on as much of the project as it can read in one run."""

import fnmatch
import logging
import posixpath
import re

from proofmill.evaluators.checks.lint.calls import (
    LintCall,
    expand_target,
    is_within,
    paths_to_check,
    run_call,
)
from proofmill.evaluators.checks.lint.linter import LintIssue, Scan, ScanFailure, ScanRequest
from proofmill.evaluators.checks.lint.mypy_cache import MypyCache
from proofmill.evaluators.checks.lint.mypy_environment import (
    installed_roots,
    mypy_program,
    python_with,
)
from proofmill.evaluators.checks.lint.mypy_settings import find_config
from proofmill.evaluators.formatting import clip
from proofmill.sandbox import cache
from proofmill.sandbox.exec.protocol import CommandResult
from proofmill.sandbox.git.project_folders import subtree
from proofmill.sandbox.git.tree import folders_of, is_safe_path

logger = logging.getLogger(__name__)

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
    r"^(.+?\.pyi?|[\w/-]+(?=:\d))(?::(\d+))?(?::\d+)*: error: (.*?)(?:  \[([\w-]+)\])?$",
    re.MULTILINE,
)
_FINISHED = re.compile(r"^(Success: no issues|Found \d+ errors? .*\(checked \d+)", re.MULTILINE)
_TARGET_MISSING = re.compile(r"(?i)can(no|')t (read file|find package|find module ')")
_MODULE_OPTIONS = ("-p", "--package", "-m", "--module")
_MAX_RUNS = 40


class MypyScan:
    """One call. A single file that mypy cannot read stops it, so it is run again without."""

    def __init__(self, request: ScanRequest, call: LintCall, mypy_cache: MypyCache) -> None:
        self._request = request
        self._call = call
        self._cache = mypy_cache
        self._config = find_config(request.tree, call)
        self._own_config = find_config(request.as_written, call)
        # We add our defaults and "." to the settings' `args`, whichever file those name.
        self._usual_config = find_config(request.tree, LintCall())
        self._program = mypy_program(request.sandbox, self._config, request.base)
        self._python = python_with(request.sandbox, call.only_packages)
        self._paths = self._named_paths()
        self._modules = call.values(*_MODULE_OPTIONS)
        if not self._paths and not self._modules:
            self._modules = self._config.entries("packages") + self._config.entries("modules")
        self._installed_roots = self._find_installed_roots()
        self._scan = Scan()
        self._targets_moved = False
        self._use_interpreter_version = False

    def _named_paths(self) -> list[str]:
        request = self._request
        paths = paths_to_check(self._call, request.tree, request.sandbox, (".py", ".pyi"))
        stubs = {path for path in paths if path.endswith(".pyi")}
        return [path for path in paths if f"{path}i" not in stubs]

    def _find_installed_roots(self) -> list[str]:
        call = self._call
        if not call.is_stated or call.only_packages is not None:
            return []
        tree = self._request.tree
        globs = [call.from_top(glob) for glob in self._config.entries("files")]
        targets = self._paths or [path for glob in globs for path in expand_target(glob, tree)]
        roots = installed_roots(tree, targets, self._modules)
        return [root for root in roots if root not in (call.folder, *self._config.search_path)]

    def run(self) -> Scan:
        if self._call.names_files and not self._paths:
            return self._request.nothing_to_check("mypy", self._call)
        for _ in range(_MAX_RUNS):
            result = self._run_mypy()
            issues = self._parse_issues(result)
            if result.limit is None and not result.truncated and _FINISHED.search(result.stdout):
                self._scan.issues += [issue for issue in issues if self._is_checked(issue.file)]
                return self._scan
            if self._work_around(result, issues):
                continue
            if result.limit or not self._cache.discard():
                break
        output = clip(result.output, 600)
        self._scan.failure = ScanFailure(tool="mypy", ending=result.ending, output=output)
        return self._scan

    def _is_checked(self, file: str) -> bool:
        """Return False for what the project's mypy sees as installed, and so is silent about."""
        if file not in self._request.tree:
            return False
        if self._modules or self._targets_moved:
            return True
        return not is_within(file, self._installed_roots)

    def _work_around(self, result: CommandResult, issues: list[LintIssue]) -> bool:
        """Adjust the next run to what stopped this one. Return False if nothing can help."""
        scan = self._scan
        may_move = not self._targets_moved and not self._paths
        if may_move and _TARGET_MISSING.search(result.output):
            self._targets_moved = True
            # That is the tree's fault, unless it is scanned under another tree's settings.
            if self._config.path and self._config.values == self._own_config.values:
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
        scan.why_left_out = clip(f"{scan.why_left_out}\n{result.output}".strip(), 600)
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
        file = min(auxiliary, key=lambda path: "test" in top_folder(path))
        # Take the widest folder that holds no source. In a workspace, that is not a top one.
        for folder in reversed(list(folders_of(file))):
            if self._request.is_auxiliary(f"{folder}/_.py"):
                return folder
        return file

    def _run_mypy(self) -> CommandResult:
        request = self._request
        argv = [*self._program, *self._options(), *self._targets()]
        variables = self._variables()
        result = run_call(self._call, request.sandbox, argv, request.seconds, variables)
        # The cache repeats a moved module's errors under its old path, where they would be lost.
        files = {issue.file for issue in self._parse_issues(result)}
        if any(is_safe_path(file) and file not in request.tree for file in files):
            argv.append("--cache-dir=/dev/null")
            result = run_call(self._call, request.sandbox, argv, request.seconds, variables)
        return result

    def _options(self) -> list[str]:
        call = self._call
        config_file = self._config.path and call.from_folder(self._config.path)
        # Calls with other options would overwrite each other's cache.
        cache_name = cache.key_of(call.options, call.folder, call.only_packages)
        options = [
            f"--config-file={config_file}",
            *_OUTPUT_ARGS,
            f"--cache-dir={self._cache.folder}/{cache_name}",
            f"--python-executable={self._python}",
        ]
        if not call.is_stated and not self._usual_config.path:
            options += _DEFAULT_ARGS
        for path in self._scan.left_out:
            options.append(f"--exclude=(^|^\\./){re.escape(call.from_folder(path))}(/|$)")
        if call.python and "python_version" not in self._config.values:
            options += ["--python-version", call.python]
        options += call.options
        if self._use_interpreter_version:
            script = "import sys; print(*sys.version_info[:2], sep='.', end='')"
            argv = [self._python, "-I", "-c", script]
            options += ["--python-version", self._request.sandbox.run(argv, timeout=60).stdout]
        return options

    def _variables(self) -> dict[str, str]:
        """Return the call's variables. Its PYTHONPATH is only searched, and never imported from."""
        call = self._call
        variables = dict(call.variables)
        folders = [variables.get("MYPYPATH", ""), variables.get("PYTHONPATH", "")]
        folders += [call.from_folder(root) for root in self._installed_roots]
        if self._targets_moved:
            folders += self._own_config.entries("mypy_path")
        if any(folders):
            variables["MYPYPATH"] = ":".join(filter(None, folders))
        return variables | {"PYTHONPATH": ""}

    def _targets(self) -> list[str]:
        call = self._call
        if self._paths:
            paths = [path for path in self._paths if not is_within(path, self._scan.left_out)]
            return [call.from_folder(path) for path in paths]
        if self._options_name_targets():
            return []
        if self._targets_moved:
            return self._moved_targets()
        if self._config.names_targets and call.is_stated:
            return []
        if self._usual_config.names_targets and not call.is_stated:
            return []
        return ["."]

    def _options_name_targets(self) -> bool:
        if self._call.is_stated:
            return bool(self._call.values(*_MODULE_OPTIONS))
        targets = {"-p", "-m"}
        for path in self._request.tree:
            targets.update([path, top_folder(path), f"{top_folder(path)}/"])
        return any(arg in targets for arg in self._call.options)

    def _moved_targets(self) -> list[str]:
        """Return what to check when the settings name something that is gone.

        That is what is left of their targets, and what the tree's own settings name.
        """
        modules = [f"--package={name}" for name in self._own_config.entries("packages")]
        modules += [f"--module={name}" for name in self._own_config.entries("modules")]
        if modules:
            return modules
        tree = subtree(self._request.as_written, self._call.folder)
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
                file=self._call.from_top(file).removeprefix(root),
                line=int(line or 0),
                code=code or "error",
                message=message,
            )
            for file, line, message, code in _ERROR.findall(result.output)
        ]


def top_folder(path: str) -> str:
    return path.partition("/")[0]
