"""Installs the project itself, offline, so that the work folder is what gets imported.

A build that is merely declared is made once, from an outline of the tree, and then copied. No
code of the project is there to take part in it, so one change cannot leave anything for the next.
"""

from contextlib import closing

from proofmill.sandbox import cache
from proofmill.sandbox.env.environments import Environment, build_variables
from proofmill.sandbox.env.outline import outline
from proofmill.sandbox.exec.git_folder import make_git_folder
from proofmill.sandbox.exec.protocol import (
    CONFINED_ROOT,
    Backend,
    CommandResult,
    Sandbox,
    SandboxOptions,
)
from proofmill.sandbox.git.tree import Tree

_FORMAT = 1
_INSTALL_SECONDS = 900
_PACK = """git diff --quiet &&
{ printf 'own/site\\0'; git ls-files -z --others | sed -z 's,^,work/,'; } |
tar -C .. -cf ../own/built.tar --null -T -"""


def install_project(
    backend: Backend, sandbox: Sandbox, environment: Environment, tree: Tree
) -> CommandResult | None:
    """Returns the result of a required build that failed."""
    layout, install_plan = sandbox.layout, environment.install_plan
    failure = None
    make_git_folder(sandbox, environment.version)  # Builds and tests alike may ask git.
    if install_plan.local and not _copy_build(backend, sandbox, environment, tree):
        built = _build(sandbox, environment, tree)
        failure = None if built.ok else built
    if failure or "." not in install_plan.local:
        folders = f"{layout.work}\n{layout.work}/src\n"
        sandbox.write(f"{layout.own}/site/project.pth", folders.encode())
    return failure if install_plan.must_build else None


def _build(sandbox: Sandbox, environment: Environment, tree: Tree) -> CommandResult:
    layout = sandbox.layout
    argv = [layout.uv, "pip", "install", "--offline", "--no-deps", "--no-build-isolation"]
    argv += ["--no-config", "--no-cache", "--no-sources", "--color", "never"]
    argv += ["--python", f"{layout.env}/venv/bin/python", "--target", f"{layout.own}/site"]
    for path in sorted(environment.install_plan.local):
        argv += [f"./{path}"] if path in tree else ["--editable", f"./{path}"]
    variables = build_variables(layout, environment.version)
    return sandbox.run(argv, timeout=_INSTALL_SECONDS, variables=variables)


def _copy_build(backend: Backend, sandbox: Sandbox, environment: Environment, tree: Tree) -> bool:
    root = sandbox.layout.root
    if root != CONFINED_ROOT or environment.has_setup or environment.install_plan.local != {"."}:
        return False
    if (bare := outline(tree)) is None:
        return False
    key = cache.key_of(_FORMAT, environment.key, environment.version, bare.digest())
    with cache.lock(key):
        packed = cache.recall_bytes("builds", key)
        if packed is None and (packed := _build_apart(backend, environment, bare)) is not None:
            cache.remember_bytes("builds", key, packed)
    if not packed:
        return False
    return sandbox.run(["tar", "-xmC", root], timeout=_INSTALL_SECONDS, stdin=packed).ok


def _build_apart(backend: Backend, environment: Environment, bare: Tree) -> bytes | None:
    """What the build wrote: empty if it fails, None if it was stopped. The real one says why."""
    with closing(backend.open(SandboxOptions(environment=environment.key))) as sandbox:
        sandbox.load(bare)
        make_git_folder(sandbox, environment.version)
        built = _build(sandbox, environment, bare)
        if built.ok and sandbox.run(["sh", "-c", _PACK], timeout=_INSTALL_SECONDS).ok:
            return sandbox.read(f"{sandbox.layout.own}/built.tar") or b""
    return None if built.limit else b""
