"""Keeps the address of the caller's private index out of a lock file that did not name it."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import replace

from proofmill.sandbox.env.app_requirements import AppRequirements, clean_log
from proofmill.sandbox.env.environments import Environments
from proofmill.sandbox.env.python.metadata import read_metadata
from proofmill.sandbox.env.setup_and_build import NPM_FILES, setup_inputs
from proofmill.sandbox.exec import package_registries
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.exec.package_registries import host_of, npm_registries, online_variables
from proofmill.sandbox.exec.protocol import Sandbox, SandboxOptions
from proofmill.sandbox.git.tree import Tree, folders_of

_ADDRESS = re.compile(r'"(https?://[^"]+)"')
_REGISTRY = re.compile(r'registry = "(https?://[^"]+)"')
_FILE = re.compile(r'(https?://[^"]+?)(/packages/\w\w/\w\w/\w+/[^"/]+)')


class WouldLeak(Exception):
    """The lock file cannot be written without a private address."""


def _hosts(text: str) -> set[str]:
    return set(map(host_of, _ADDRESS.findall(text)))


def npm_lock_without(new: str, known: str, registries: Collection[str]) -> str:
    """npm fetches an entry with no `resolved` from whichever registry its user has set."""
    private = set(map(host_of, registries)) - _hosts(known)

    def keep(entry: dict[str, object]) -> dict[str, object]:
        address = entry.get("resolved")
        if isinstance(address, str) and host_of(address) in private:
            del entry["resolved"]
        return entry

    if not private & _hosts(new):
        return new
    indent = re.search(r'\n([ \t]+)"', new)
    lock = json.loads(new, object_hook=keep)
    return json.dumps(lock, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"


def uv_registry(lock: str) -> str | None:
    """The index that most of a uv.lock comes from."""
    counted = Counter(_REGISTRY.findall(lock)).most_common(1)
    return counted[0][0] if counted else None


def uv_lock_without(new: str, old: str, known: str, mirror: str) -> str:
    """A lock made through a mirror, with the addresses of the index that `old` names."""
    allowed, registry = _hosts(old + known), uv_registry(old)
    files = {address.rpartition("/")[2]: address for address in _ADDRESS.findall(old)}
    store = _FILE.search(old)

    def public(found: re.Match[str]) -> str:
        address = found[1]
        if host_of(address) in allowed:
            return found[0]
        if registry and address.rstrip("/") == mirror.rstrip("/"):
            return f'"{registry}"'
        if (name := address.rpartition("/")[2]).endswith((".whl", ".gz", ".zip")) and name in files:
            return f'"{files[name]}"'
        if store and (file := _FILE.fullmatch(address)):
            return f'"{store[1]}{file[2]}"'
        raise WouldLeak("it would name your private index. Run `uv lock` yourself")

    return _ADDRESS.sub(public, new)


# Brings lock files up to date with edited dependency files, in a sandbox that holds only those.

_SECONDS = 600
_LOCKS = {
    "package.json": (*NPM_FILES[1:], "pnpm-lock.yaml", "yarn.lock"),
    "pyproject.toml": ("uv.lock", "poetry.lock", "pdm.lock"),
}
_IS_WORKSPACE = re.compile(r'"workspaces"\s*:|\[tool\.uv\.workspace\]')


class NotUpdated(Exception):
    """The message says why, as a clause."""


def stale_locks(start: Tree, tree: Tree, needs: AppRequirements) -> list[str]:
    """Those whose dependency files differ from `start`, and those that `setup` is waiting for."""
    edited = [p for p in tree.named(*_LOCKS) if tree[p] != start.get(p)]
    return sorted({lock for path in edited for lock in _lock_of(path, tree, needs)})


def _lock_of(manifest: str, tree: Tree, needs: AppRequirements) -> Iterator[str]:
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


def lock_inputs(tree: Tree, lock: str, needs: AppRequirements) -> Tree:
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
    if not any(
        name.startswith("UV_") and "INDEX" in name for name in package_registries.uv_variables()
    ):
        return _run(sandbox, lock, argv)
    mirror = re.sub(r"://[^/@]+@", "://", package_registries.index_url())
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
        said = " ".join(clean_log(done.stdout).replace("npm error", "").split())[:600]
        raise NotUpdated(f"{posixpath.basename(argv[0])} {done.ending}: {said}")
    return data.decode(errors="replace")


# Gives a generator's work the lock files that go with its dependency files.


class LockfileUpdater:
    def __init__(self, environments: Environments) -> None:
        self._environments = environments
        self._known: dict[tuple[str, str], str] = {}

    def __call__(self, start: Tree, harvest: CollectedChanges) -> CollectedChanges:
        """A lock file that cannot be updated stays as it is, and is named with the reason."""
        needs, tree, left_out = self._environments.needs, harvest.tree, dict(harvest.left_out)
        for lock in stale_locks(start, tree, needs):
            try:
                text = self._updated(lock_inputs(tree, lock, needs), lock)
            except NotUpdated as why:
                left_out[f"the update of {lock}"] = str(why)
            else:
                tree = tree if text == tree.text(lock) else tree.overlay({lock: text})
        return replace(harvest, tree=tree, left_out=left_out)

    def _updated(self, inputs: Tree, lock: str) -> str:
        if (key := (lock, inputs.digest())) not in self._known:
            python = self._environments.interpreter(read_metadata(inputs).python)
            text = self._known[key] = update_lock(self._open, inputs, lock, python)
            self._known[lock, inputs.overlay({lock: text}).digest()] = text
        return self._known[key]

    def _open(self) -> Sandbox:
        environments = self._environments
        return environments.backend.open(
            SandboxOptions(environments.layers.foundation, network=True)
        )
