"""Brings lock files up to date with edited dependency files, in a sandbox that holds only those."""

import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import closing

from proofmill.sandbox import index
from proofmill.sandbox.apps.addresses import (
    WouldLeak,
    npm_lock_without,
    uv_lock_without,
    uv_registry,
)
from proofmill.sandbox.apps.needs import Needs, readable
from proofmill.sandbox.apps.online import npm_registries, online_variables
from proofmill.sandbox.apps.setup import NPM_FILES, setup_inputs
from proofmill.sandbox.protocol import Sandbox
from proofmill.sandbox.tree import Tree, folders_of

_SECONDS = 600
_LOCKS = {
    "package.json": (*NPM_FILES[1:], "pnpm-lock.yaml", "yarn.lock"),
    "pyproject.toml": ("uv.lock", "poetry.lock", "pdm.lock"),
}
_IS_WORKSPACE = re.compile(r'"workspaces"\s*:|\[tool\.uv\.workspace\]')


class NotUpdated(Exception):
    """The message says why, as a clause."""


def stale_locks(start: Tree, tree: Tree, needs: Needs) -> list[str]:
    """Those whose dependency files differ from `start`, and those that `setup` is waiting for."""
    edited = [p for p in tree.named(*_LOCKS) if tree[p] != start.get(p)]
    return sorted({lock for path in edited for lock in _lock_of(path, tree, needs)})


def _lock_of(manifest: str, tree: Tree, needs: Needs) -> Iterator[str]:
    own, name = posixpath.split(manifest)
    above = [*folders_of(own), ""] if own else []
    roots = [own, *(f for f in above if _IS_WORKSPACE.search(tree.text(posixpath.join(f, name))))]
    locks = [posixpath.join(root, lock) for root in roots for lock in _LOCKS[name]]
    if existing := [lock for lock in locks if lock in tree]:
        yield existing[0]
    elif name == "package.json" and re.search(r"\bnpm\b", " ".join(needs.setup)):
        new = posixpath.join(roots[-1], "package-lock.json")
        if new in setup_inputs(tree.overlay({new: ""}), needs):
            yield new


def lock_inputs(tree: Tree, lock: str, needs: Needs) -> Tree:
    is_npm = posixpath.basename(lock) in NPM_FILES
    manifest = "package.json" if is_npm else "pyproject.toml"
    paths = [path for path in tree if path == lock or posixpath.basename(path) == manifest]
    paths += [p for p in setup_inputs(tree, needs) if is_npm and p.endswith((".npmrc", ".tgz"))]
    return Tree({path: tree[path] for path in paths})


def update_lock(open_sandbox: Callable[[], Sandbox], inputs: Tree, lock: str, python: str) -> str:
    """The lock file's new text. Raises NotUpdated."""
    name = posixpath.basename(lock)
    if name not in (*NPM_FILES, "uv.lock"):
        raise NotUpdated("only npm's and uv's lock files are kept up to date")
    known = "".join(map(inputs.text, inputs))
    with closing(open_sandbox()) as sandbox:
        sandbox.load(inputs)
        if name == "uv.lock":
            return _uv_lock(sandbox, lock, inputs.text(lock), known, python)
        new = _run(sandbox, lock, ["npm", "install", "--package-lock-only", "--ignore-scripts"])
        return npm_lock_without(new, known, list(npm_registries().values()))


def _uv_lock(sandbox: Sandbox, lock: str, old: str, known: str, python: str) -> str:
    argv = [sandbox.layout.uv, "lock", *(["--python", python] if python else [])]
    if not any(name.startswith("UV_") and "INDEX" in name for name in index.uv_variables()):
        return _run(sandbox, lock, argv)
    mirror = re.sub(r"://[^/@]+@", "://", index.index_url())
    if mirror and (registry := uv_registry(old)) and registry not in known.replace(old, ""):
        # uv keeps a locked version only if it comes from the index in use.
        sandbox.write(lock, old.replace(f'"{registry}"', f'"{mirror}"').encode())
    try:
        return uv_lock_without(_run(sandbox, lock, argv), old, known, mirror)
    except WouldLeak as leak:
        raise NotUpdated(str(leak)) from None


def _run(sandbox: Sandbox, lock: str, argv: list[str]) -> str:
    there = ["sh", "-c", 'cd "./$0" && exec "$@"', posixpath.dirname(lock), *argv]
    variables = online_variables(sandbox)
    done = sandbox.run(there, timeout=_SECONDS, variables=variables, merge_output=True)
    data = sandbox.read(lock)
    if not done.ok or data is None:
        said = " ".join(readable(done.stdout).replace("npm error", "").split())[:600]
        raise NotUpdated(f"{posixpath.basename(argv[0])} {done.ending}: {said}")
    return data.decode(errors="replace")
