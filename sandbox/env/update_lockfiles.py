"""Updates lock files after a generator has edited the dependency files that they are made from.

npm or uv runs with network, in a sandbox that holds only those files. The address of the caller's
private registry is kept out of a lock file that did not name it before.
"""

import json
import logging
import posixpath
import re
from collections import Counter
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace

from proofmill.sandbox.env.app_requirements import AppRequirements
from proofmill.sandbox.env.environments import Environments
from proofmill.sandbox.env.python.declared_deps import PYTHON_LOCKFILES, read_metadata
from proofmill.sandbox.env.setup_and_build import NPM_LOCKFILES, setup_inputs
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.exec.protocol import Sandbox, SandboxOptions
from proofmill.sandbox.git.tree import Tree, folders_of
from proofmill.sandbox.package_registries import (
    clean_log,
    host_of,
    index_url,
    npm_registries,
    online_variables,
    uv_variables,
)

logger = logging.getLogger(__name__)

_SECONDS = 600
_LOCKFILES_BY_MANIFEST = {
    "package.json": (*NPM_LOCKFILES, "pnpm-lock.yaml", "yarn.lock"),
    "pyproject.toml": PYTHON_LOCKFILES,
}
_DECLARES_WORKSPACE = re.compile(r'"workspaces"\s*:|\[tool\.uv\.workspace\]')
_QUOTED_URL = re.compile(r'"(https?://[^"]+)"')
_UV_REGISTRY = re.compile(r'registry = "(https?://[^"]+)"')
_PYPI_FILE_URL = re.compile(r'(?P<server>https?://[^"]+?)(?P<path>/packages/\w\w/\w\w/\w+/[^"/]+)')


class LockfileNotUpdated(Exception):
    """A lock file could not be updated. The message says why, as a clause."""


class LockfileUpdater:
    """Adds updated lock files to a generator's changes."""

    def __init__(self, environments: Environments) -> None:
        self._environments = environments
        self._texts: dict[tuple[str, str], str] = {}  # By path, and the digest of the inputs.

    def __call__(self, start: Tree, changes: CollectedChanges) -> CollectedChanges:
        """Update the lock files whose dependency files differ from `start`.

        One that cannot be updated stays as it is, and is reported with the reason.
        """
        tree = changes.tree
        left_out = dict(changes.left_out)
        stale = {}
        for lockfile in find_stale_lockfiles(start, tree, self._environments.app_requirements):
            try:
                text = self._updated_text(tree, lockfile)
            except LockfileNotUpdated as error:
                stale[lockfile] = str(error)
                left_out[f"the update of {lockfile}"] = str(error)
                continue
            if text != tree.text(lockfile):
                tree = tree.overlay({lockfile: text})
        return replace(changes, tree=tree, left_out=left_out, stale_lockfiles=stale)

    def _updated_text(self, tree: Tree, lockfile: str) -> str:
        inputs = _inputs_of(tree, lockfile, self._environments.app_requirements)
        key = (lockfile, inputs.digest())
        if key not in self._texts:
            text = self._update(inputs, lockfile)
            self._texts[key] = text
            # The next attempt starts from this result, which needs no second update.
            self._texts[lockfile, inputs.overlay({lockfile: text}).digest()] = text
        return self._texts[key]

    def _update(self, inputs: Tree, lockfile: str) -> str:
        name = posixpath.basename(lockfile)
        if name not in (*NPM_LOCKFILES, "uv.lock"):
            raise LockfileNotUpdated("only npm's and uv's lock files are kept up to date")
        logger.debug("Updating %s", lockfile)
        environments = self._environments
        options = SandboxOptions(
            environment=environments.layers.base_layer, network=True, fetches_packages=True
        )
        committed = "".join(inputs.text(path) for path in inputs)
        with closing(environments.backend.open(options)) as sandbox:
            sandbox.load(inputs)
            if name == "uv.lock":
                python = environments.layers.interpreter(read_metadata(inputs).python)
                return _update_uv_lock(sandbox, lockfile, inputs.text(lockfile), committed, python)
            argv = ["npm", "install", "--package-lock-only", "--ignore-scripts"]
            new = _run_locker(sandbox, lockfile, argv)
            return scrub_npm_lock(new, committed, npm_registries().values())


# Which lock files are stale


def find_stale_lockfiles(start: Tree, tree: Tree, app_requirements: AppRequirements) -> list[str]:
    """Return the lock files whose dependency files differ from `start`.

    That includes an npm lock file which does not exist yet, if `setup` is going to need it.
    """
    lockfiles = set()
    for manifest in tree.named(*_LOCKFILES_BY_MANIFEST):
        if tree[manifest] == start.get(manifest):
            continue
        lockfile = _lockfile_of(manifest, tree, app_requirements)
        if lockfile:
            lockfiles.add(lockfile)
    return sorted(lockfiles)


def _lockfile_of(manifest: str, tree: Tree, app_requirements: AppRequirements) -> str | None:
    """Return the lock file beside a manifest, or else that of a workspace above it."""
    folder, name = posixpath.split(manifest)
    roots = [folder]
    if folder:
        for parent in (*folders_of(folder), ""):
            if _DECLARES_WORKSPACE.search(tree.text(posixpath.join(parent, name))):
                roots.append(parent)
    for root in roots:
        for lockfile_name in _LOCKFILES_BY_MANIFEST[name]:
            lockfile = posixpath.join(root, lockfile_name)
            if lockfile in tree:
                return lockfile

    if name == "package.json" and re.search(r"\bnpm\b", " ".join(app_requirements.setup)):
        lockfile = posixpath.join(roots[-1], "package-lock.json")
        if lockfile in setup_inputs(tree.overlay({lockfile: ""}), app_requirements):
            return lockfile
    return None


def _inputs_of(tree: Tree, lockfile: str, app_requirements: AppRequirements) -> Tree:
    """Return the files that the update of a lock file may see."""
    if posixpath.basename(lockfile) in NPM_LOCKFILES:
        paths = set(tree.named("package.json"))
        for path in setup_inputs(tree, app_requirements):
            if path.endswith((".npmrc", ".tgz")):
                paths.add(path)
    else:
        paths = set(tree.named("pyproject.toml"))
    if lockfile in tree:
        paths.add(lockfile)
    return tree.select(sorted(paths))


# Running npm and uv


def _update_uv_lock(sandbox: Sandbox, lockfile: str, old: str, committed: str, python: str) -> str:
    argv = [sandbox.layout.uv, "lock"]
    if python:
        argv += ["--python", python]
    has_own_index = any(name.startswith("UV_") and "INDEX" in name for name in uv_variables())
    if not has_own_index:
        return _run_locker(sandbox, lockfile, argv)

    mirror = re.sub(r"://[^/@]+@", "://", index_url())
    registry = _main_uv_registry(old)
    manifests = committed.replace(old, "")
    if mirror and registry and registry not in manifests:
        # uv keeps a locked version only if it comes from the index in use.
        sandbox.write(lockfile, old.replace(f'"{registry}"', f'"{mirror}"').encode())
    return scrub_uv_lock(_run_locker(sandbox, lockfile, argv), old, committed, mirror)


def _run_locker(sandbox: Sandbox, lockfile: str, argv: list[str]) -> str:
    """Run a command in the lock file's folder, and return the file's new text."""
    in_folder = ["sh", "-c", 'cd "./$0" && exec "$@"', posixpath.dirname(lockfile), *argv]
    variables = online_variables(sandbox)
    result = sandbox.run(in_folder, timeout=_SECONDS, variables=variables, merge_output=True)
    data = sandbox.read(lockfile)
    if not result.ok or data is None:
        words = clean_log(result.stdout).replace("npm error", "").split()
        program = posixpath.basename(argv[0])
        raise LockfileNotUpdated(f"{program} {result.ending}: {' '.join(words)[:600]}")
    return data.decode(errors="replace")


# Keeping private addresses out. A host that the `committed` text names is not private.


def _hosts_in(text: str) -> set[str]:
    return {host_of(url) for url in _QUOTED_URL.findall(text)}


def scrub_npm_lock(new: str, committed: str, registries: Collection[str]) -> str:
    """Return an npm lock file without the addresses of private registries.

    npm fetches an entry that has no `resolved` from whichever registry its user has set.
    """
    private_hosts = {host_of(url) for url in registries} - _hosts_in(committed)
    if not private_hosts & _hosts_in(new):
        return new

    def without_private_address(entry: dict[str, object]) -> dict[str, object]:
        url = entry.get("resolved")
        if isinstance(url, str) and host_of(url) in private_hosts:
            del entry["resolved"]
        return entry

    content = json.loads(new, object_hook=without_private_address)
    first_indent = re.search(r'\n([ \t]+)"', new)
    indent = first_indent[1] if first_indent else "  "
    return json.dumps(content, indent=indent, ensure_ascii=False) + "\n"


def _main_uv_registry(text: str) -> str | None:
    """Return the index that most of a uv.lock comes from."""
    counts = Counter(_UV_REGISTRY.findall(text))
    if not counts:
        return None
    registry: str = counts.most_common(1)[0][0]
    return registry


def scrub_uv_lock(new: str, old: str, committed: str, mirror: str) -> str:
    """Return a uv.lock that was made through a mirror, with the addresses of `old`'s index.

    Raises LockfileNotUpdated if an address has no public form that can be worked out.
    """
    public_hosts = _hosts_in(old + committed)
    registry = _main_uv_registry(old)
    old_urls = {url.rpartition("/")[2]: url for url in _QUOTED_URL.findall(old)}
    old_file_url = _PYPI_FILE_URL.search(old)

    def public_form(url: str) -> str:
        if host_of(url) in public_hosts:
            return url
        if registry and url.rstrip("/") == mirror.rstrip("/"):
            return registry
        file_name = url.rpartition("/")[2]
        if file_name.endswith((".whl", ".gz", ".zip")) and file_name in old_urls:
            return str(old_urls[file_name])
        file_url = _PYPI_FILE_URL.fullmatch(url)
        if old_file_url and file_url:
            return old_file_url["server"] + file_url["path"]
        raise LockfileNotUpdated("it would name your private index. Run `uv lock` yourself")

    return _QUOTED_URL.sub(lambda match: f'"{public_form(match[1])}"', new)
