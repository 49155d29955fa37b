"""Installs the project itself in a sandbox, offline, or restores an equal installation."""

import logging
import posixpath
import re

from proofmill.sandbox.env.build_backend import build_variables
from proofmill.sandbox.env.build_cache import BuildCache
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.exec.protocol import CONFINED_ROOT, CommandResult, Sandbox
from proofmill.sandbox.git.tree import Tree, is_cached_bytecode, is_within

logger = logging.getLogger(__name__)

_SECONDS = 900
_LARGEST_ARCHIVE = 64 * 2**20
_PLAIN_FILE = re.compile(r"\.(pyi?|so|c|cpp)$|\.(egg|dist)-info/")


def install_or_restore(
    sandbox: Sandbox, environment: Environment, tree: Tree, *, may_keep: bool
) -> CommandResult | None:
    """Like `install_project`, for a sandbox in which no code of the project has run yet.

    `may_keep` is for one that was loaded once. A build can tell later files by their times.
    """
    options = sandbox.options
    local = sorted(environment.install_plan.local)
    # With a network, or the machine's own files, a build could depend on anything.
    if not local or options.network or sandbox.layout.root != CONFINED_ROOT:
        return install_project(sandbox, environment, tree)

    limits = [options.memory, options.processes]
    inputs = [options.environment, environment.version, local, dict(options.variables), limits]
    known = BuildCache(tree, "installation", inputs)
    archive = known.find()
    if archive and sandbox.run(["tar", "-xpPm"], timeout=_SECONDS, stdin=archive).ok:
        logger.debug("Restored the project's installation")
        return None
    if not may_keep:
        return install_project(sandbox, environment, tree)

    sandbox.watch_files()
    failure = install_project(sandbox, environment, tree)
    use = sandbox.file_use()
    if use and not failure and _is_plain(use.written, sandbox.layout.work):
        archive = _pack(sandbox, use.written)
        if archive:
            known.store(use.opened, archive)
    return failure


def _is_plain(written: list[str], work: str) -> bool:
    """Return whether a build left no bytecode, and only modules and metadata in the work folder.

    Other files, such as ninja's or make's, may record times, which a restored file does not keep.
    """
    folders = {posixpath.dirname(path) for path in written}
    files = [path for path in written if path not in folders]
    if any(map(is_cached_bytecode, files)):
        return False
    return all(_PLAIN_FILE.search(path) for path in files if is_within(path, work))


def _pack(sandbox: Sandbox, paths: list[str]) -> bytes | None:
    file = f"{sandbox.layout.own}/installation.tar"
    names = "\0".join(paths).encode(errors="surrogateescape")
    argv = ["tar", "-cPf", file, "--no-recursion", "--null", "-T", "-"]
    archive = None
    if sandbox.run(argv, timeout=_SECONDS, stdin=names).ok:
        archive = sandbox.read(file, _LARGEST_ARCHIVE)
    sandbox.run(["rm", "-f", file], timeout=_SECONDS)
    return archive


def install_project(sandbox: Sandbox, environment: Environment, tree: Tree) -> CommandResult | None:
    """Install the project, so that the work folder is what gets imported.

    Returns the result of a failed installation. The work folder can be imported even then.
    """
    layout = sandbox.layout
    install_plan = environment.install_plan
    site = f"{layout.own}/site"
    failure = None
    is_copy = False
    if install_plan.local:
        # By this file, coverage.py knows that the folder beside it holds installed packages.
        sandbox.write(f"{layout.own}/pyvenv.cfg", b"")
        result = _install_local_packages(sandbox, environment, tree, site, editable=True)
        is_copy = not result.ok and "has no attribute 'build_editable'" in result.stderr
        if is_copy:  # The copy gives the metadata, and the work folder comes before it.
            result = _install_local_packages(
                sandbox, environment, tree, f"{site}/copy", editable=False
            )
        if not result.ok:
            failure = result
    if failure or is_copy or "." not in install_plan.local:
        import_folders = f"{layout.work}\n{layout.work}/src\n{site}/copy\n"
        sandbox.write(f"{site}/project.pth", import_folders.encode())
    return failure


def _install_local_packages(
    sandbox: Sandbox, environment: Environment, tree: Tree, target: str, *, editable: bool
) -> CommandResult:
    layout = sandbox.layout
    argv = [layout.uv, "pip", "install", "--offline", "--no-deps", "--no-build-isolation"]
    argv += ["--no-config", "--no-cache", "--no-sources", "--color", "never"]
    argv += ["--python", layout.venv_python, "--target", target]
    for path in sorted(environment.install_plan.local):
        is_folder = path not in tree
        if is_folder and editable:
            argv.append("--editable")
        argv.append(f"./{path}")
    variables = build_variables(layout, environment.version)
    return sandbox.run(argv, timeout=_SECONDS, variables=variables)
