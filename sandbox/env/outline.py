"""What a build that is merely declared depends on: every path, and the text of a few files."""

import fnmatch
import posixpath
import re

from proofmill.sandbox.env.python.requirements import name_of
from proofmill.sandbox.git.toml_and_ini import Table, read_toml, strings, table
from proofmill.sandbox.git.tree import LINK, Entry, Tree

_BACKENDS = (
    "setuptools.build_meta",
    "setuptools.build_meta:__legacy__",
    "hatchling.build",
    "flit_core.buildapi",
)
_BUILDERS = {"setuptools", "wheel", "hatchling", "flit-core"}
_CHOOSING_FILES = "packages include exclude only-include sources artifacts"
# The keys of each table that neither run code nor copy a file's content.
_HARMLESS = {
    ("build-system",): "requires build-backend",
    ("tool", "distutils"): "",
    ("tool", "setuptools"): "packages package-dir py-modules package-data exclude-package-data "
    "include-package-data zip-safe platforms",
    ("tool", "flit"): "module sdist",
    ("tool", "hatch"): "build envs metadata",
    ("tool", "hatch", "metadata"): "allow-direct-references",
    ("tool", "hatch", "build"): f"{_CHOOSING_FILES} targets",
    ("tool", "hatch", "build", "targets", "wheel"): _CHOOSING_FILES,
}
_FURTHER_SETTINGS = ("setup.py", "setup.cfg", "hatch.toml")
_ALWAYS_READ = re.compile(
    r"pyproject\.toml|MANIFEST\.in|\.(git|hg)ignore|(?i:LICEN[CS]E|COPYING|NOTICE|AUTHORS).*"
)
_EMPTY = Entry.of(b"")


def outline(tree: Tree) -> Tree | None:
    """The tree with all other files emptied. None if its build might read or run one of them."""
    pyproject = read_toml(tree, "pyproject.toml")
    if not _is_declared(pyproject) or any(name in tree for name in _FURTHER_SETTINGS):
        return None
    if any(folder.endswith((".egg-info", ".dist-info")) for folder in tree.folders):
        return None
    read = set(filter(_ALWAYS_READ.fullmatch, tree))
    for pattern in _named_files(table(pyproject, "project")):
        read.update(fnmatch.filter(tree, posixpath.normpath(pattern).replace("**/", "*")))
    if any(tree[path].mode == LINK for path in read):
        return None
    return Tree({p: e if p in read or e.mode == LINK else _EMPTY for p, e in tree.items()})


def _is_declared(pyproject: Table) -> bool:
    project, system = table(pyproject, "project"), table(pyproject, "build-system")
    return (
        bool(project)
        and not project.get("dynamic")
        and system.get("build-backend", _BACKENDS[0]) in _BACKENDS
        and set(map(name_of, strings(system.get("requires")))) <= _BUILDERS
        and all(table(pyproject, *at).keys() <= set(keys.split()) for at, keys in _HARMLESS.items())
    )


def _named_files(project: Table) -> list[str]:
    named = [project.get("readme"), *(table(project, k).get("file") for k in ("readme", "license"))]
    return [*strings(named), *strings(project.get("license-files"))]
