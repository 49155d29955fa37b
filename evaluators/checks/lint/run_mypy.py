"""Makes one call of mypy, with its settings, its cache and all that it may import.

It checks as much of the project as mypy can read in one run.
"""

import fnmatch
import io
import json
import logging
import posixpath
import re
import tarfile
from collections.abc import Sequence

from proofmill.evaluators.checks.declared_and_installed_packages import (
    read_distributions,
    with_dependencies,
)
from proofmill.evaluators.checks.lint.linter import LintIssue, Scan, ScanFailure, ScanRequest
from proofmill.evaluators.checks.lint.mypy_config import MypyConfig, find_config
from proofmill.evaluators.checks.lint.stated_lint_calls import (
    LintCall,
    expand_target,
    is_in_targets,
    paths_to_check,
    run_call,
)
from proofmill.evaluators.formatting import clip
from proofmill.evaluators.pytest_config import find_module_files
from proofmill.sandbox import cache
from proofmill.sandbox.env.python.declared_deps import parse_requirement
from proofmill.sandbox.exec.protocol import CommandResult, Sandbox, SandboxError
from proofmill.sandbox.git.project_folders import package_folders, subtree
from proofmill.sandbox.git.tree import Tree, folders_of, is_safe_path, top_folder

logger = logging.getLogger(__name__)

_CACHE_NAME = "mypy"
_CACHE_SIZE_LIMIT = 512 * 2**20

_DEFAULT_ARGS = ("--ignore-missing-imports", "--disable-error-code=var-annotated")
# The output is text, because the versions that projects pin may not offer JSON.
_OUTPUT_ARGS = (
    "--no-pretty",
    "--no-color-output",
    "--error-summary",
    "--show-error-codes",
    "--hide-error-context",
)
_NO_ERROR_LIMIT = "--soft-error-limit=-1"
_ERROR = re.compile(
    r"^(.+?\.pyi?|[\w/-]+(?=:\d))(?::(\d+))?(?::\d+)*: error: (.*?)(?:  \[([\w-]+)\])?$",
    re.MULTILINE,
)
_FINISHED = re.compile(r"^(Success: no issues|Found \d+ errors? .*\(checked \d+)", re.MULTILINE)
_TARGET_MISSING = re.compile(r"(?i)can(no|')t (read file|find package|find module ')")
_MODULE_OPTIONS = ("-p", "--package", "-m", "--module")
_MAX_RUNS = 40

# mypy finds the plugins already imported. The path is put back, or it would look for code there.
_RUN_WITH_PLUGINS = """\
import importlib, json, runpy, sys
known = list(sys.path)
for folders, module in json.loads(sys.argv.pop(1)):
    sys.path[:] = folders + known
    importlib.import_module(module)
sys.path[:] = known
runpy.run_module("mypy", run_name="__main__", alter_sys=True)
"""
_MAKE_VENV = """\
set -e
python=$1 venv=$2
shift 2
rm -rf "$venv"
"$python" -I -m venv --without-pip "$venv"
for path; do ln -sfn "$path" "$venv"/lib/*/site-packages/; done
"""


class MypyCache:
    """mypy's cache folder in a sandbox, for the length of one scan.

    It is carried from one sandbox to the next, as most of a cold run goes on libraries.
    """

    def __init__(self, sandbox: Sandbox, key: str) -> None:
        self.folder = f"{sandbox.layout.own}/{_CACHE_NAME}"
        self._sandbox = sandbox
        self._key = key
        self._is_first_scan = self._run("mkdir", self.folder)
        self._is_inherited = not self._is_first_scan
        if self._is_first_scan:
            self._restore()

    def _restore(self) -> None:
        archive = cache.load_bytes(_CACHE_NAME, self._key)
        if not archive:
            return
        logger.debug("mypy: starting from the saved cache %s", self._key)
        self._is_inherited = True
        if not self._run("tar", "-xC", self._sandbox.layout.own, stdin=archive):
            self.discard()

    def discard(self) -> bool:
        """Empty a cache that earlier scans made, as it may be damaged. False if there is none."""
        if not self._is_inherited:
            return False
        logger.debug("mypy: discarding its cache")
        self._is_inherited = False
        return self._run("rm", "-rf", self.folder) and self._run("mkdir", self.folder)

    def save(self) -> None:
        """Keep the cache for other sandboxes, if this scan alone has made it.

        The scan must have run no plugin, so that no code of any project can have written to it.
        """
        own = self._sandbox.layout.own
        if not self._is_first_scan or self._is_inherited:
            return
        if self._run("tar", "-cf", f"{own}/seed", "-C", own, _CACHE_NAME):
            archive = self._sandbox.read(f"{own}/seed", _CACHE_SIZE_LIMIT)
            if archive:
                cache.store_bytes(_CACHE_NAME, self._key, archive)

    def _run(self, *argv: str, stdin: bytes = b"") -> bool:
        return self._sandbox.run(argv, timeout=300, stdin=stdin).ok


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
        self._program = _mypy_program(request.sandbox, self._config, request.base)
        self._python = _python_with(request.sandbox, call.only_packages)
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
        return not is_in_targets(file, self._installed_roots)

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
        if f"unrecognized arguments: {_NO_ERROR_LIMIT}" in result.output:
            argv.remove(_NO_ERROR_LIMIT)  # Before 0.900, mypy has no such limit.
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
            _NO_ERROR_LIMIT,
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
            paths = [path for path in self._paths if not is_in_targets(path, self._scan.left_out)]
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


def _mypy_program(sandbox: Sandbox, config: MypyConfig, base: Tree) -> list[str]:
    """Return the command that starts mypy.

    The project's own plugins, with all that they import, come from a copy of the base.
    """
    python = sandbox.layout.venv_python
    copy = f"{sandbox.layout.own}/base"
    roots = [config.call.from_top("."), *config.search_path, *_import_roots(base)]
    own_plugins = []
    for plugin in config.plugins:
        if plugin.endswith(".py") and plugin in base:
            folder, name = posixpath.split(plugin)
            own_plugins.append(([folder, *roots], name.removesuffix(".py")))
        elif find_module_files(base, [plugin], roots):
            own_plugins.append((roots, plugin))
    if not own_plugins:
        return [python, "-I", "-m", "mypy"]
    _copy_python_files(sandbox, base, copy)
    imports = [([f"{copy}/{each}" for each in folders], name) for folders, name in own_plugins]
    return [python, "-I", "-c", _RUN_WITH_PLUGINS, json.dumps(imports)]


def _copy_python_files(sandbox: Sandbox, tree: Tree, folder: str) -> None:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path in tree:
            if path.endswith(".py"):
                data = tree.read(path) or b""
                member = tarfile.TarInfo(path)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    script = 'rm -rf "$0" && mkdir "$0" && tar -xC "$0"'
    result = sandbox.run(["sh", "-c", script, folder], timeout=300, stdin=archive.getvalue())
    if not result.ok:
        raise SandboxError(f"mypy's plugins could not be copied: {result.output[-300:]}")


def _python_with(sandbox: Sandbox, packages: Sequence[str] | None) -> str:
    """Return a Python that has only mypy and these of the installed packages; for None, all."""
    python = sandbox.layout.venv_python
    # What a path or an address brings with it is not known.
    if packages is None or not all(parse_requirement(line) for line in packages):
        return python
    installed = read_distributions(sandbox)
    names = with_dependencies(["mypy", *packages], installed) & installed.keys()
    paths = sorted({path for name in names for path in installed[name].paths})
    venv = f"{sandbox.layout.own}/venv-{cache.key_of(paths)}"
    result = sandbox.run(["sh", "-c", _MAKE_VENV, "sh", python, venv, *paths], timeout=120)
    if not result.ok:
        raise SandboxError(f"No environment for mypy's hook could be made: {result.output[-300:]}")
    return f"{venv}/bin/python"


def installed_roots(tree: Tree, targets: Sequence[str], modules: Sequence[str]) -> list[str]:
    """Return the folders that the project's own mypy finds only because the project is installed.

    Those hold a typed package or one of the `modules` to check, and none of the `targets`.
    """
    typed = tree.named("py.typed")
    roots = []
    for root in _import_roots(tree):
        if is_in_targets(root, targets) or any(is_in_targets(target, [root]) for target in targets):
            continue
        has_module = bool(find_module_files(tree, modules, [root]))
        if has_module or any(is_in_targets(path, [root]) for path in typed):
            roots.append(root)
    return roots


def _import_roots(tree: Tree) -> list[str]:
    """Return the folders below the top that installing the tree's projects puts on the path."""
    roots = []
    for folder in sorted(package_folders(tree)):
        source = posixpath.join(folder, "src")
        if source in tree.folders:
            roots.append(source)
        elif folder:
            roots.append(folder)
    return roots
