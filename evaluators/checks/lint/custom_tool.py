"""The files that steer a further tool: those in its `config`, and those it is known to read."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator

from pathspec import GitIgnoreSpec

from proofmill.evaluators.checks.lint.linter import LintIssue, Scan, ScanRequest, UnreadableOutput
from proofmill.evaluators.checks.lint.mypy import Mypy
from proofmill.evaluators.checks.lint.output_formats import READERS
from proofmill.evaluators.checks.lint.suppressions import (
    Overlays,
    directive_pattern,
    without_directives,
)
from proofmill.evaluators.text import clip
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.toml_and_ini import read_toml, table
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import CustomToolSettings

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


def settings_of(name: str, options: CustomToolSettings, tree: Tree) -> dict[str, object]:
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
            tables = table(read_toml(tree, path), "tool")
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


# A tool that the settings add as `[checks.NAME]`.

_OUTPUT_LIMIT = 2**26
_VARIABLES = {
    "NO_COLOR": "1",
    "FORCE_COLOR": "0",
    "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1",  # Or it asks the network for a newer version.
    "npm_config_update_notifier": "false",
    "npm_config_offline": "true",
}
# The dependencies' programs come before any that the project installs under the same name.
_PATH = 'PATH="$VIRTUAL_ENV/bin:$PATH:$PWD/node_modules/.bin"'
_STRICT = re.compile(r"(?m)^#\s*pyright\s*:.*\bstrict\b.*$")


class CustomTool:
    def __init__(self, name: str, options: CustomToolSettings) -> None:
        self.name = name
        self._options = options
        self.command = " ".join([options.run.strip(), *map(shlex.quote, options.args)])
        self.directive = directive_pattern(options.suppressions)

    def applies_to(self, tree: Tree) -> bool:
        return True

    def reproduce(self, file: str) -> str:
        return self.command

    def settings(self, tree: Tree) -> dict[str, object]:
        return settings_of(self.name, self._options, tree)

    def scan(self, request: ScanRequest) -> Scan:
        done = request.sandbox.run(
            ["sh", "-c", f"{_PATH}; {self.command}"],
            timeout=request.seconds,
            variables=_VARIABLES,
            output_limit=_OUTPUT_LIMIT,
        )
        work = f"{request.sandbox.layout.work}/"
        try:
            if done.limit or done.exit_code is None or not 0 <= done.exit_code < 126:
                raise UnreadableOutput
            if done.truncated:
                raise UnreadableOutput(f"printed more than {_OUTPUT_LIMIT >> 20} MB")
            issues = READERS[self._options.format](done, self.command)
        except UnreadableOutput as error:
            why = f" and {error}" if str(error) else ""
            said = done.output.replace(work, "")
            return Scan(failure=f"{self.name} {done.ending}{why}: {clip(said, 1500)}".strip(": "))
        located = _Locator(request.tree, self.command)
        return Scan(
            issues=[
                LintIssue(
                    file=located(issue.file.removeprefix(work)),
                    line=issue.line,
                    code=issue.code or self.name,
                    message=clip(" ".join(issue.message.replace(work, "").split()), 600),
                )
                for issue in issues
            ]
        )

    def without_suppressions(self, change: Change, tree: Tree) -> Overlays:
        return without_directives(change, tree, self.directive)

    def other_suppressions(self, base: Tree, tree: Tree) -> dict[str, str | None]:
        undone = Mypy().other_suppressions(base, tree)
        for path in base.differences(tree):
            was = _STRICT.search(base.text(path)) if path.endswith((".py", ".pyi")) else None
            if was and path in tree and not _STRICT.search(tree.text(path)):
                undone[path] = f"{undone.get(path) or tree.text(path)}\n# pyright: strict\n"
        return undone

    def excuses(self, issue: LintIssue, old: Scan, request: ScanRequest) -> bool:
        return False


class _Locator:
    """A command such as `cd web && tsc` prints paths that start from another folder."""

    def __init__(self, tree: Tree, command: str) -> None:
        self._tree = tree
        moved = re.findall(
            r"(?:\bcd|--prefix|--cwd|--dir|--workspace|-C|-w)[ =]+([\w./-]+)", command
        )
        self._starts = [*moved, ""]

    def __call__(self, path: str) -> str:
        places = (posixpath.normpath(posixpath.join(start, path)) for start in self._starts)
        return next((place for place in places if place in self._tree), path) if path else ""
