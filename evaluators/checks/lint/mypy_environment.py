"""What one call of mypy can import: its plugins, the packages beside it, and the project itself."""

import io
import json
import posixpath
import tarfile
from collections.abc import Sequence

from proofmill.evaluators.checks.distributions import read_distributions, with_dependencies
from proofmill.evaluators.checks.lint.calls import is_within
from proofmill.evaluators.checks.lint.mypy_settings import MypyConfig
from proofmill.sandbox import cache
from proofmill.sandbox.env.python.declared_deps import parse_requirement
from proofmill.sandbox.exec.protocol import Sandbox, SandboxError
from proofmill.sandbox.git.project_folders import package_folders
from proofmill.sandbox.git.tree import Tree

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


def mypy_program(sandbox: Sandbox, config: MypyConfig, base: Tree) -> list[str]:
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
        elif any(_has_module(base, root, plugin) for root in roots):
            own_plugins.append((roots, plugin))
    if not own_plugins:
        return [python, "-I", "-m", "mypy"]
    _copy_python_files(sandbox, base, copy)
    imports = [([f"{copy}/{each}" for each in folders], name) for folders, name in own_plugins]
    return [python, "-I", "-c", _RUN_WITH_PLUGINS, json.dumps(imports)]


def _has_module(tree: Tree, root: str, module: str) -> bool:
    path = posixpath.normpath(posixpath.join(root, module.replace(".", "/")))
    return f"{path}.py" in tree or f"{path}/__init__.py" in tree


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


def python_with(sandbox: Sandbox, packages: Sequence[str] | None) -> str:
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
        if is_within(root, targets) or any(is_within(target, [root]) for target in targets):
            continue
        has_module = any(_has_module(tree, root, module) for module in modules)
        if has_module or any(is_within(path, [root]) for path in typed):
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
