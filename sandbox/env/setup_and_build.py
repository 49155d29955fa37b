"""Runs the commands of the settings `setup` and `build`.

`setup` has network, sees only its input files, and what it makes is cached in the environment.
`build` runs offline, in the work folder of each commit. Neither may change what the tests are.
"""

import json
import logging
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from proofmill.sandbox.env.app_requirements import AppRequirements, SetupFailure
from proofmill.sandbox.exec.client import INSIDE_PACKAGE, inside_source
from proofmill.sandbox.exec.protocol import CommandResult, Sandbox, SandboxError
from proofmill.sandbox.git.tree import FILE, Tree
from proofmill.sandbox.package_registries import clean_log, is_outage, online_variables
from proofmill.tasks.globs import compile_globs

logger = logging.getLogger(__name__)


NPM_LOCKFILES = ("package-lock.json", "npm-shrinkwrap.json")
_DEFAULT_INPUTS = (
    "package.json",
    *NPM_LOCKFILES,
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "yarn.lock",
)
_SETUP_SECONDS = 1800
_BUILD_SECONDS = 900

_SOURCE_AND_SETTINGS_SUFFIXES = (".py", ".toml", ".ini", ".cfg")
# Files that pytest or Python loads without being asked to.
_AUTOLOADED_FILE = re.compile(
    r"(^|/)(conftest\.pyc?|(site|user)customize\.pyc?|\.?pytest\.(ini|toml)|pyproject\.toml|tox\.ini"
    r"|setup\.cfg|[^/]*\.pth|[^/]*\.(dist|egg)-info/entry_points\.txt)$"
)
_LIST_FILES = "find . -name node_modules -prune -o -name .git -prune -o ! -type d -print0"


class SetupError(Exception):
    """Carries a failure of `setup` out of `Backend.build_environment`, which then keeps nothing."""

    def __init__(self, failure: SetupFailure) -> None:
        self.failure = failure


def paths_in_command(command: str) -> set[str]:
    """Return each word of a shell command as the path that it may be."""
    return {posixpath.normpath(word) for word in re.findall(r"[\w./@+-]+", command)}


def setup_inputs(tree: Tree, app_requirements: AppRequirements) -> Tree:
    """Return the files that `setup` sees.

    By default, those are the package managers' files and the files that its commands name.
    """
    if app_requirements.setup_inputs:
        globs = [glob.removeprefix("./") for glob in app_requirements.setup_inputs]
        return tree.select(str(path) for path in compile_globs(globs).match_files(tree))
    named = paths_in_command(" ".join(app_requirements.setup))
    return tree.select(
        path for path in tree if path in named or posixpath.basename(path) in _DEFAULT_INPUTS
    )


def run_setup(sandbox: Sandbox, inputs: Tree, app_requirements: AppRequirements) -> None:
    """Run `setup` in a sandbox of `Backend.build_environment`, and save what it makes.

    Raises SetupError if a command fails. It is not given the setting `env`, since a pull request's
    plan can add to that.
    """
    layout = sandbox.layout
    variables = online_variables(sandbox)
    variables["PATH"] = f"{layout.env}/venv/bin:{layout.system_path}:{posixpath.dirname(layout.uv)}"
    sandbox.load(inputs)
    seconds = app_requirements.timeout or _SETUP_SECONDS
    for command in app_requirements.setup:
        argv = ["sh", "-c", command]
        result = sandbox.run(argv, timeout=seconds, variables=variables, merge_output=True)
        if result.ok:
            continue
        log = _log_of(sandbox, result)
        if is_outage(result):
            raise SandboxError(
                f"setup could not fetch or store what it needs: {command}\nCheck the network, the "
                f"disk and your registry settings (~/.npmrc, HTTPS_PROXY).\n{log[-1500:]}"
            )
        failure = SetupFailure(
            "setup", result.ending, command, log, result.own_exit_code, has_inputs=bool(inputs)
        )
        raise SetupError(failure)
    _copy_setup_files(sandbox, "save", list(inputs))


def extract_setup(sandbox: Sandbox, tree: Tree, is_test_file: Callable[[str], bool]) -> None:
    """Put what `setup` made into the work folder, wherever no file of the tree stands."""
    _copy_setup_files(sandbox, "extract", [])
    _remove(sandbox, _uncommitted_test_code(sandbox, tree, is_test_file))


def _copy_setup_files(sandbox: Sandbox, action: str, inputs: Sequence[str]) -> None:
    layout = sandbox.layout
    script = inside_source(INSIDE_PACKAGE, "copy_setup_output")
    argv = [layout.python, "-I", "-S", "-c", script, action, layout.root, f"{layout.env}/setup"]
    result = sandbox.run(argv, timeout=_SETUP_SECONDS, stdin=json.dumps(inputs).encode())
    if not result.ok:
        raise SandboxError(f"The files that setup made could not be copied: {result.output[-500:]}")


def run_build(
    sandbox: Sandbox,
    tree: Tree,
    app_requirements: AppRequirements,
    is_test_file: Callable[[str], bool],
) -> list[SetupFailure]:
    """Run `build` or each stated step, and undo what that did to Python source, settings and tests.

    A build may renew a committed bundle. But a script in package.json must not be a way to rewrite
    the base's tests, or to add fixtures to them.
    """
    is_stated = app_requirements.build is None
    commands = app_requirements.stated_steps
    if app_requirements.build is not None:
        commands = [app_requirements.build]
    if not commands:
        return []
    made_by_installing = _uncommitted_test_code(sandbox, tree, is_test_file)
    sandbox.mark()
    seconds = app_requirements.timeout or _BUILD_SECONDS
    failures = []
    for command in commands:
        result = sandbox.run(["sh", "-c", command], timeout=seconds, merge_output=True)
        if not result.ok:
            log = _log_of(sandbox, result)
            failure = SetupFailure("build", result.ending, command, log, result.own_exit_code)
            failures.append(replace(failure, is_stated=is_stated))
        if result.limit:
            break

    for path in sandbox.altered():
        if path in tree and (path.endswith(_SOURCE_AND_SETTINGS_SUFFIXES) or is_test_file(path)):
            _restore(sandbox, tree, path)
    _remove(sandbox, _uncommitted_test_code(sandbox, tree, is_test_file) - made_by_installing)
    return failures


def _restore(sandbox: Sandbox, tree: Tree, path: str) -> None:
    """Write a file's committed content back."""
    data = tree.read(path)
    if data is None:
        return
    sandbox.write(path, data)
    if tree[path].mode != FILE:
        sandbox.run(["chmod", "+x", f"./{path}"], timeout=_BUILD_SECONDS)


def _uncommitted_test_code(
    sandbox: Sandbox, tree: Tree, is_test_file: Callable[[str], bool]
) -> set[str]:
    """Return the work folder's files that the tree does not hold, and that a test run may load."""
    listing = sandbox.run(["sh", "-c", _LIST_FILES], timeout=_BUILD_SECONDS, output_limit=2**27)
    found = set()
    for entry in listing.stdout.split("\0"):
        path = entry.removeprefix("./")
        if path in tree:
            continue
        # Bytecode counts as the module that it stands for.
        is_test_code = path.endswith((".py", ".pyc")) and is_test_file(path.removesuffix("c"))
        if is_test_code or _AUTOLOADED_FILE.search(path):
            found.add(path)
    return found


def _remove(sandbox: Sandbox, paths: set[str]) -> None:
    if not paths:
        return
    logger.debug("Removing %d generated files that could affect the tests", len(paths))
    listing = "\0".join(sorted(paths)).encode()
    sandbox.run(["xargs", "-0", "rm", "-f", "--"], timeout=_BUILD_SECONDS, stdin=listing)


def _log_of(sandbox: Sandbox, result: CommandResult) -> str:
    """Return a command's output for display, with paths relative to the project."""
    return clean_log(result.stdout).replace(f"{sandbox.layout.work}/", "")
