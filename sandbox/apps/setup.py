"""`setup`: commands with network, which see only their inputs, and whose results are cached."""

import json
import posixpath
import re
from collections.abc import Sequence

from pathspec import GitIgnoreSpec

from proofmill.sandbox.apps.needs import SETUP_SECONDS, Fault, Needs, readable
from proofmill.sandbox.apps.online import is_outage, online_variables
from proofmill.sandbox.client import inside_source
from proofmill.sandbox.protocol import Sandbox, SandboxError
from proofmill.sandbox.tree import Tree

NPM_FILES = ("package.json", "package-lock.json", "npm-shrinkwrap.json")
_MANIFESTS = (*NPM_FILES, "pnpm-lock.yaml", "pnpm-workspace.yaml", "yarn.lock")


class SetupFailed(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def paths_in(command: str) -> set[str]:
    """Each word of a shell line, as the path that it may be."""
    return {posixpath.normpath(word) for word in re.findall(r"[\w./@+-]+", command)}


def setup_inputs(tree: Tree, needs: Needs) -> Tree:
    """With no globs: package managers' files, and the files that the commands name."""
    if needs.setup_inputs:
        globs = [glob.removeprefix("./") for glob in needs.setup_inputs]
        paths = list(GitIgnoreSpec.from_lines(globs).match_files(tree))
    else:
        named = paths_in(" ".join(needs.setup))
        paths = [path for path in tree if path in named or posixpath.basename(path) in _MANIFESTS]
    return Tree({path: tree[path] for path in map(str, paths)})


def run_setup(sandbox: Sandbox, inputs: Tree, needs: Needs) -> None:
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
        log = readable(done.stdout).replace(f"{layout.work}/", "")
        if is_outage(done):
            raise SandboxError(
                f"setup could not fetch or store what it needs: {command}\nCheck the network, the "
                f"disk and your registry settings (~/.npmrc, HTTPS_PROXY).\n{log[-1500:]}"
            )
        if not done.ok:
            raise SetupFailed(Fault("setup", "setup", done.ending, command, log, bool(inputs)))
    _move_files(sandbox, "keep", list(inputs))


def lay_out_setup(sandbox: Sandbox) -> None:
    """Put what `setup` made into the work folder, wherever no file of the tree stands."""
    _move_files(sandbox, "lay_out", [])


def _move_files(sandbox: Sandbox, action: str, inputs: Sequence[str]) -> None:
    layout = sandbox.layout
    script = inside_source("proofmill.sandbox.inside", "setup_files")
    argv = [layout.python, "-I", "-S", "-c", script, action, layout.root, f"{layout.env}/setup"]
    done = sandbox.run(argv, timeout=SETUP_SECONDS, stdin=json.dumps(inputs).encode())
    if not done.ok:
        raise SandboxError(f"What setup made could not be copied: {done.output[-500:]}")
