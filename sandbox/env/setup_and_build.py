"""`setup`: commands with network, which see only their inputs, and whose results are cached."""

import json
import posixpath
import re
from collections.abc import Sequence

from pathspec import GitIgnoreSpec

from proofmill.sandbox.env.app_requirements import (
    BUILD_SECONDS,
    SETUP_SECONDS,
    AppRequirements,
    SetupFailure,
    clean_log,
)
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.package_registries import is_outage, online_variables
from proofmill.sandbox.exec.protocol import Sandbox, SandboxError
from proofmill.sandbox.git.tree import FILE, Tree

NPM_FILES = ("package.json", "package-lock.json", "npm-shrinkwrap.json")
_MANIFESTS = (*NPM_FILES, "pnpm-lock.yaml", "pnpm-workspace.yaml", "yarn.lock")


class SetupFailed(Exception):
    def __init__(self, fault: SetupFailure) -> None:
        self.fault = fault


def paths_in_command(command: str) -> set[str]:
    """Each word of a shell line, as the path that it may be."""
    return {posixpath.normpath(word) for word in re.findall(r"[\w./@+-]+", command)}


def setup_inputs(tree: Tree, needs: AppRequirements) -> Tree:
    """With no globs: package managers' files, and the files that the commands name."""
    if needs.setup_inputs:
        globs = [glob.removeprefix("./") for glob in needs.setup_inputs]
        paths = list(GitIgnoreSpec.from_lines(globs).match_files(tree))
    else:
        named = paths_in_command(" ".join(needs.setup))
        paths = [path for path in tree if path in named or posixpath.basename(path) in _MANIFESTS]
    return Tree({path: tree[path] for path in map(str, paths)})


def run_setup(sandbox: Sandbox, inputs: Tree, needs: AppRequirements) -> None:
    """For the `install` of `Backend.build_environment`.

    It is not given `env`, since a pull request's plan can add to that.
    """
    layout = sandbox.layout
    path = f"{layout.env}/venv/bin:{layout.system_path}:{posixpath.dirname(layout.uv)}"
    variables = online_variables(sandbox) | {"PATH": path}
    sandbox.load(inputs)
    seconds = needs.timeout or SETUP_SECONDS
    for command in needs.setup:
        argv = ["sh", "-c", command]
        done = sandbox.run(argv, timeout=seconds, variables=variables, merge_output=True)
        log = clean_log(done.stdout).replace(f"{layout.work}/", "")
        if is_outage(done):
            raise SandboxError(
                f"setup could not fetch or store what it needs: {command}\nCheck the network, the "
                f"disk and your registry settings (~/.npmrc, HTTPS_PROXY).\n{log[-1500:]}"
            )
        if not done.ok:
            raise SetupFailed(
                SetupFailure("setup", "setup", done.ending, command, log, bool(inputs))
            )
    _move_files(sandbox, "keep", list(inputs))


def lay_out_setup(sandbox: Sandbox) -> None:
    """Put what `setup` made into the work folder, wherever no file of the tree stands."""
    _move_files(sandbox, "lay_out", [])


def _move_files(sandbox: Sandbox, action: str, inputs: Sequence[str]) -> None:
    layout = sandbox.layout
    script = inside_source("proofmill.sandbox.exec.inside", "setup_files")
    argv = [layout.python, "-I", "-S", "-c", script, action, layout.root, f"{layout.env}/setup"]
    done = sandbox.run(argv, timeout=SETUP_SECONDS, stdin=json.dumps(inputs).encode())
    if not done.ok:
        raise SandboxError(f"What setup made could not be copied: {done.output[-500:]}")


# `build`: runs offline, in the work folder of each commit.

# A build may renew a committed bundle. It may not rewrite what the tests are made of.
_JUDGED_AS_COMMITTED = re.compile(r"\.(py|toml|ini|cfg)$|(^|/)(tests?|testing|fixtures)/")
_SWAYS_THE_TESTS = re.compile(
    r"(^|/)(conftest\.pyc?|(site|user)customize\.pyc?|\.?pytest\.(ini|toml)|pyproject\.toml|tox\.ini"
    r"|setup\.cfg|[^/]*\.pth|[^/]*\.(dist|egg)-info/entry_points\.txt|tests?/(.*/)?[^/]*\.pyc?)$"
)
_LIST = "find . -name node_modules -prune -o -name .git -prune -o ! -type d -print0"


def exam_files(sandbox: Sandbox, tree: Tree) -> set[str]:
    """Files that pytest or Python would load unasked, and that the commit does not hold."""
    listed = sandbox.run(["sh", "-c", _LIST], timeout=BUILD_SECONDS, output_limit=2**27).stdout
    paths = (path.removeprefix("./") for path in listed.split("\0"))
    return {path for path in paths if path not in tree and _SWAYS_THE_TESTS.search(path)}


def remove_exam_files(sandbox: Sandbox, tree: Tree, spared: set[str]) -> None:
    """A script in package.json must not be a way to add fixtures to the base's tests."""
    if added := exam_files(sandbox, tree) - spared:
        names = "\0".join(sorted(added)).encode()
        sandbox.run(["xargs", "-0", "rm", "-f", "--"], timeout=BUILD_SECONDS, stdin=names)


def run_build(sandbox: Sandbox, tree: Tree, needs: AppRequirements) -> SetupFailure | None:
    if needs.build is None:
        return None
    installed = exam_files(sandbox, tree)
    sandbox.mark()
    seconds = needs.timeout or BUILD_SECONDS
    done = sandbox.run(["sh", "-c", needs.build], timeout=seconds, merge_output=True)
    for path in filter(_JUDGED_AS_COMMITTED.search, sandbox.altered()):
        if (entry := tree.get(path)) and (data := tree.read(path)) is not None:
            sandbox.write(path, data)
            if entry.mode != FILE:
                sandbox.run(["chmod", "+x", f"./{path}"], timeout=seconds)
    remove_exam_files(sandbox, tree, installed)
    if done.ok:
        return None
    log = clean_log(done.stdout).replace(f"{sandbox.layout.work}/", "")
    return SetupFailure("build", "The build", done.ending, needs.build, log)
