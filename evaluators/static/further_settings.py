"""The files that steer a further tool: those in its `config`, and those it is known to read."""

import json
import posixpath
import re
from collections.abc import Iterator

from pathspec import GitIgnoreSpec

from proofmill.sandbox.project.files import table, toml
from proofmill.sandbox.tree import Tree
from proofmill.tasks.check_settings import FurtherTool

_FOR_PYTHON = {
    "pyright": "pyrightconfig.json pyvenv.cfg /typings/",
    "basedpyright": "pyrightconfig.json pyvenv.cfg /typings/ .basedpyright/",
    "ty": "ty.toml .gitignore",
    "pylint": "pylintrc* .pylintrc*",
    "flake8": ".flake8 tox.ini setup.cfg",
    "bandit": ".bandit",
    "semgrep": ".semgrep* .gitignore",
}
_FOR_NODE = {
    "tsc": "tsconfig*.json jsconfig*.json",
    "eslint": "eslint.config.* .eslintrc* .eslintignore eslint-suppressions.json",
    "biome": "biome.json* .gitignore",
    "oxlint": ".oxlintrc* .eslintignore",
    "stylelint": "stylelint.config.* .stylelintrc* .stylelintignore",
    "prettier": "prettier.config.* .prettierrc* .prettierignore",
}
_RUNS_SCRIPTS = {"npm", "pnpm", "yarn", "bun"}
_STEER_SCRIPTS = ".npmrc .yarnrc* .yarn/ .pnpmfile.* pnpm-workspace.yaml bunfig.toml"
_IN_PACKAGE_JSON = ("eslintConfig", "eslintIgnore", "prettier", "stylelint")
_SCRIPT = re.compile(r"(?:^|[;&|])\s*(?:(?:python3?|node|sh|bash)\s+)?([\w./-]+)")
_INCLUDED = re.compile(r"""(?:extends["']?\s*[:=]|\bfrom|require\(|import\(?)\s*(\[[^\]]*|\S+)""")


def settings_of(name: str, options: FurtherTool, tree: Tree) -> dict[str, object]:
    words = {name, options.format, *re.findall(r"\w+", options.run)}
    runs_scripts = bool(words & _RUNS_SCRIPTS)
    tools = words | (_FOR_NODE.keys() if runs_scripts else set())
    usual = [files for tool, files in (_FOR_PYTHON | _FOR_NODE).items() if tool in tools]
    usual += [_STEER_SCRIPTS] * bool(words & {*_RUNS_SCRIPTS, "npx", "pnpx", "bunx"})
    named = GitIgnoreSpec.from_lines(glob.removeprefix("./") for glob in options.config)
    known = GitIgnoreSpec.from_lines(" ".join(usual).split())
    scripts = {posixpath.normpath(path) for path in _SCRIPT.findall(options.run)}
    found: dict[str, object] = {}
    paths = []
    for path in tree:
        # These two also say what to install, which is the change's to decide.
        if posixpath.basename(path) == "pyproject.toml":
            tables = table(toml(tree, path), "tool")
            own = {tool: tables[tool] for tool in (tools & tables.keys()) - {"uv", "poetry"}}
            if part := own or (named.match_file(path) and tables):
                found[path] = part
        elif posixpath.basename(path) == "package.json":
            keys = ("scripts", *_IN_PACKAGE_JSON) if runs_scripts else _IN_PACKAGE_JSON
            package = (
                _json(tree, path) if tools & _FOR_NODE.keys() or named.match_file(path) else {}
            )
            if part := {key: package[key] for key in keys if key in package}:
                found[path] = part
        elif path in scripts or named.match_file(path) or known.match_file(path):
            paths.append(path)
    for path in paths:
        found[path] = tree[path].sha
        paths += [] if path in scripts else [p for p in _included(tree, path) if p not in paths]
    return found


def _json(tree: Tree, path: str) -> dict[str, object]:
    try:
        return table(json.loads(tree.text(path)))
    except (ValueError, RecursionError):
        return {}


def _included(tree: Tree, path: str) -> Iterator[str]:
    """What a settings file extends or imports, by a relative path."""
    for named in re.findall(
        r"""["'](\.\.?/[^"']+)""", " ".join(_INCLUDED.findall(tree.text(path)))
    ):
        stem = posixpath.normpath(posixpath.join(path, "..", named))
        files = (stem + end for end in ("", ".json", ".js", ".cjs", ".mjs", ".ts"))
        yield from (file for file in files if file in tree and not file.endswith("package.json"))
