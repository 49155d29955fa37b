"""What one Python project declares about itself, in whichever files it uses."""

import posixpath
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from proofmill.sandbox.env.python import requirements
from proofmill.sandbox.git.toml_and_ini import Table, read_ini, read_toml, strings, table
from proofmill.sandbox.git.tree import Tree


@dataclass
class ProjectMetadata:
    name: str = ""
    python: str = ""
    runtime: list[str] = field(default_factory=list)
    extras: dict[str, list[str]] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)
    build: list[str] = field(default_factory=list)
    """Empty for a folder that is no package."""
    backend: Table = field(default_factory=dict)
    must_build: bool = False
    """False for an application that lists its dependencies and names no way to be built."""
    sources: Table = field(default_factory=dict)
    computed: bool = False
    """Only its build can tell its dependencies."""


def read_metadata(tree: Tree, folder: str = "") -> ProjectMetadata:
    pyproject = read_toml(tree, posixpath.join(folder, "pyproject.toml"))
    project, tools = table(pyproject, "project"), table(pyproject, "tool")
    poetry = table(tools, "poetry")
    setup_cfg = read_ini(tree, posixpath.join(folder, "setup.cfg"))
    has_setup = posixpath.join(folder, "setup.py") in tree or "options" in setup_cfg
    backend = table(pyproject, "build-system")
    is_package = (
        bool(project or backend or has_setup)
        and poetry.get("package-mode") is not False
        and table(tools, "uv").get("package") is not False
    )
    dynamic = {"dependencies", "optional-dependencies"} & set(strings(project.get("dynamic")))
    poetry_runtime = table(poetry, "dependencies")
    python = (
        project.get("requires-python")
        or requirements.poetry_range(str(poetry_runtime.get("python", "")))
        or setup_cfg.get("options", {}).get("python_requires", "")
    )
    return ProjectMetadata(
        name=canonicalize_name(str(project.get("name") or poetry.get("name") or "")),
        python=str(python),
        runtime=strings(project.get("dependencies")) or [*requirements.from_poetry(poetry_runtime)],
        extras=_extras(project, poetry),
        groups=_groups(pyproject),
        build=(strings(backend.get("requires")) or ["setuptools"]) if is_package else [],
        backend=backend,
        must_build=bool(backend or has_setup),
        sources={canonicalize_name(k): v for k, v in table(tools, "uv", "sources").items()},
        computed=is_package and not poetry_runtime and (not project or bool(dynamic)),
    )


def _extras(project: Table, poetry: Table) -> dict[str, list[str]]:
    known = list(requirements.from_poetry(table(poetry, "dependencies"), optional=True))
    extras: dict[str, list[str]] = {}
    for extra, names in table(poetry, "extras").items():
        wanted = {requirements.name_of(name) for name in strings(names)}
        extras[canonicalize_name(extra)] = [r for r in known if requirements.name_of(r) in wanted]
    for extra, lines in table(project, "optional-dependencies").items():
        extras[canonicalize_name(extra)] = strings(lines)
    return extras


def _groups(pyproject: Table) -> dict[str, list[str]]:
    """Standard dependency groups, and their forerunners in PDM, uv, Rye, Poetry and Hatch."""
    tools = table(pyproject, "tool")
    groups: dict[str, list[str]] = {}

    def add(name: str, lines: list[str]) -> None:
        groups.setdefault(canonicalize_name(name), []).extend(lines)

    for source in (table(pyproject, "dependency-groups"), table(tools, "pdm", "dev-dependencies")):
        for name in source:
            add(name, [*requirements.from_group(source, name)])
    for tool in ("uv", "rye"):
        add("dev", strings(table(tools, tool).get("dev-dependencies")))
    add("dev", [*requirements.from_poetry(table(tools, "poetry", "dev-dependencies"))])
    for name, group in table(tools, "poetry", "group").items():
        add(name, [*requirements.from_poetry(table(group, "dependencies"))])
    for name, environment in table(tools, "hatch", "envs").items():
        lines = [
            *strings(table(environment).get("dependencies")),
            *strings(table(environment).get("extra-dependencies")),
            *(f".[{feature}]" for feature in strings(table(environment).get("features"))),
        ]
        add({"default": "dev", "hatch-test": "test"}.get(name, name), lines)
    return {name: lines for name, lines in groups.items() if lines}
