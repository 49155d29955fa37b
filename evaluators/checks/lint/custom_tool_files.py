"""Finds the files that configure a custom tool, and those that its command and settings lead to."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

from proofmill.evaluators.runners.junit.find_tests_and_settings import read_package
from proofmill.sandbox.git.parse_project_files import Table, read_toml, table
from proofmill.sandbox.git.tree import Tree, folders_of, follow_links
from proofmill.tasks.globs import compile_globs
from proofmill.tasks.settings.model import CustomToolSettings

# The files that well-known tools read, as gitignore patterns.
_PYTHON_TOOL_FILES = {
    "pyright": "pyrightconfig.json pyvenv.cfg /typings/",
    "basedpyright": "pyrightconfig.json pyvenv.cfg /typings/ .basedpyright/",
    "ty": "ty.toml .gitignore",
    "pylint": "pylintrc* .pylintrc*",
    "flake8": ".flake8 tox.ini setup.cfg",
    "bandit": ".bandit",
    "semgrep": ".semgrep* .gitignore",
}
_NODE_TOOL_FILES = {
    "tsc": "tsconfig*.json jsconfig*.json",
    "eslint": "eslint.config.* .eslintrc* .eslintignore eslint-suppressions.json",
    "biome": "biome.json* .gitignore",
    "oxlint": ".oxlintrc* .eslintignore",
    "stylelint": "stylelint.config.* .stylelintrc* .stylelintignore",
    "prettier": "prettier.config.* .prettierrc* .prettierignore",
}
_PACKAGE_MANAGER_FILES = ".npmrc .yarnrc* .yarn/ .pnpmfile.* pnpm-workspace.yaml bunfig.toml"
_SCRIPT_RUNNERS = {"npm", "pnpm", "yarn", "bun"}
_PACKAGE_MANAGERS = {*_SCRIPT_RUNNERS, "npx", "pnpx", "bunx"}
_PACKAGE_JSON_KEYS = ("eslintConfig", "eslintIgnore", "prettier", "stylelint")
_TASK_RUNNERS = {"make", "just", "tox", "nox", "sh", "bash"}
_PYPROJECT_TOOLS = {*_PYTHON_TOOL_FILES, "mypy", "ruff", "black", "isort", "pyrefly"}
_INCLUDE = re.compile(
    r"""(?:extends["']?\s*[:=]|\bfrom|require(?:\.resolve)?\(|import\(?)\s*(\[[^\]]*|\S+)"""
)
_RELATIVE_PATH = re.compile(r"""["'](\.\.?/[^"']+)""")

_SCRIPT = re.compile(r"(?m)(?:^|[;&|])[ \t]*(?:(?:python3?|node|sh|bash|source|\.) +)?([\w./-]+)")
"""Finds the programs that a shell line starts."""

_MAX_TEXT = 2**20
_WORD = re.compile(r"[\w./@+-]+")
_VARIABLE = re.compile(r"\$\{?\w+\}?/")
_OPTION_VALUE = re.compile(r"""(?<!\S)(?:-(?!-check\b)[\w-]+[ =]+["']?|@)([\w./+][\w./+-]*)""")
# The value of such an option or key is read by the tool, even if it is code or a whole folder.
_LOADED = re.compile(
    r"(?i)(?:config(?:[-_]file)?|rcfile|plugins?|rules?dir|stubpath|typeshedpath|typeroots|require"
    r"""|(?<!\S)-c)["']?[ =:]+(\[[^\]]{0,2000}|["']?[\w./,+-]+)"""
)
_SOURCE_SUFFIXES = re.compile(r"\.(pyi?|ipynb|[cm]?[jt]sx?|vue|svelte|s?css|html|go|rs|[ch](pp)?)$")
_SETTINGS_NAME = re.compile(
    r"(?i)\..*|.*\.(toml|ini|cfg|mk)|.*\.config\.\w+|\w+rc|(gnu)?makefile|justfile"
)
# These say what to install, which is for the change to decide.
_PACKAGING_NAME = re.compile(r"pyproject\.toml|package\.json|.*[.-]lock(\.\w+)?|requirements.*")


def scripts_run_by(command: str, scripts: Table) -> list[str]:
    """Return the lines of the package.json scripts that a command names, or that those name."""
    lines = [command]
    remaining = dict(scripts)
    for line in lines:  # The list grows.
        for word in re.findall(r"[\w:-]+", line):
            if word in remaining:
                lines.append(str(remaining.pop(word)))
    return lines[1:]


class SettingsFiles:
    """The files that configure a custom tool: its `config`, and those it is known to read."""

    def __init__(self, name: str, options: CustomToolSettings) -> None:
        words = {name, options.format, *re.findall(r"\w+", options.run)}
        self._tools = set(words)
        self._package_json_keys = list(_PACKAGE_JSON_KEYS)
        if words & _SCRIPT_RUNNERS:  # A script in package.json can run any of Node's tools.
            self._tools.update(_NODE_TOOL_FILES)
            self._package_json_keys.append("scripts")

        patterns = []
        for tool, files in (_PYTHON_TOOL_FILES | _NODE_TOOL_FILES).items():
            if tool in self._tools:
                patterns += files.split()
        if words & _PACKAGE_MANAGERS:
            patterns += _PACKAGE_MANAGER_FILES.split()
        self._known = compile_globs(patterns)
        self._named = compile_globs(glob.removeprefix("./") for glob in options.config)
        self.scripts = {posixpath.normpath(path) for path in _SCRIPT.findall(options.run)}
        if words & _TASK_RUNNERS or any("." in path for path in self.scripts):
            self._tools.update(_PYPROJECT_TOOLS)  # A script can run any of them.

    def read(self, tree: Tree) -> dict[str, object]:
        """Return each such file of the tree, with the part of it that configures the tool."""
        parts = {}
        whole_files = []
        for path in tree:
            # These two also say what to install, which is for the change to decide.
            if posixpath.basename(path) == "pyproject.toml":
                parts[path] = self._pyproject_part(tree, path)
            elif posixpath.basename(path) == "package.json":
                parts[path] = self._package_json_part(tree, path)
            elif self._is_settings_file(path):
                whole_files.append(path)

        settings: dict[str, object] = {path: part for path, part in parts.items() if part}
        for path in whole_files:  # The list grows by the files that these include.
            real_file = tree.get(follow_links(tree, path)[-1]) or tree[path]
            settings[path] = real_file.sha
            if path not in self.scripts:
                whole_files += [each for each in _included(tree, path) if each not in whole_files]
        return settings

    def _is_settings_file(self, path: str) -> bool:
        return path in self.scripts or self._named.match_file(path) or self._known.match_file(path)

    def _pyproject_part(self, tree: Tree, path: str) -> Table:
        tables = table(read_toml(tree, path), "tool")
        own = {tool: tables[tool] for tool in self._tools - {"uv", "poetry"} if tool in tables}
        if not own and self._named.match_file(path):
            return tables
        return own

    def _package_json_part(self, tree: Tree, path: str) -> Table:
        if self._tools.isdisjoint(_NODE_TOOL_FILES) and not self._named.match_file(path):
            return {}
        package = read_package(tree, path)
        return {key: package[key] for key in self._package_json_keys if key in package}


def _included(tree: Tree, path: str) -> Iterator[str]:
    """Yield the files that a settings file extends or imports by a relative path."""
    includes = " ".join(_INCLUDE.findall(tree.text(path)))
    for relative in _RELATIVE_PATH.findall(includes):
        stem = posixpath.normpath(posixpath.join(path, "..", relative))
        for suffix in ("", ".json", ".js", ".cjs", ".mjs", ".ts", "/index.js", "/index.ts"):
            file = stem + suffix
            if file in tree and not file.endswith("package.json"):
                yield file


def changed_tool_files(
    base: Tree, tree: Tree, commands: Iterable[str], settings: Mapping[str, str], folders: list[str]
) -> set[str]:
    """Return the changed files that a tool may read as settings rather than as code to check.

    That is whatever is named like settings, and whatever the base's `commands` and `settings`
    (a text for each path) lead to in any number of steps. The commands run in one of `folders`.
    """
    changed = base.differences(tree)
    if not changed:
        return set()
    files = {*base, *tree}
    all_folders = (base.folders | tree.folders) - {""}
    pending = [(folders, command, True) for command in commands]
    pending += [
        ([posixpath.dirname(path), *folders], text, False) for path, text in settings.items()
    ]
    found: set[str] = set()
    for starts, text, is_command in pending:  # The list grows by the files that these name.
        for word, may_be_code in _references(text[:_MAX_TEXT], is_command):
            for path in _candidates(word, starts, may_be_code):
                *links, path = follow_links(base, path)
                is_source = _SOURCE_SUFFIXES.search(path) is not None
                if path in found or (is_source and not may_be_code):
                    continue
                if path in files and not _is_packaging(path):
                    found.update([*links, path])
                    is_script = path.endswith(".sh") or base.text(path).startswith("#!")
                    if not is_source:
                        own_starts = [posixpath.dirname(path), *starts[-len(folders) :]]
                        pending.append((own_starts, base.text(path), is_script))
                elif may_be_code and path in all_folders and not _is_package(base, path):
                    found.update([*links, path])
    return {
        path
        for path in changed
        if path in found or not found.isdisjoint(folders_of(path)) or _looks_like_settings(path)
    }


def _references(text: str, is_command: bool) -> Iterator[tuple[str, bool]]:
    """Yield the words that may name a file, each with whether that file may be code."""
    text = _VARIABLE.sub("./", text)
    for value in _LOADED.findall(text):
        for word in _WORD.findall(value):
            yield word, True
    if is_command:
        yield from ((word, True) for word in _SCRIPT.findall(text) if "." in word or "/" in word)
        words = _OPTION_VALUE.findall(text)
    else:
        words = _WORD.findall(text)
    yield from ((word, False) for word in dict.fromkeys(words))


def _candidates(word: str, folders: list[str], may_be_code: bool) -> Iterator[str]:
    names = [word]
    if may_be_code:
        module = word.replace(".", "/")
        names += [f"{module}.py", f"{module}/__init__.py"]
    if len(word) < 300:
        for folder in dict.fromkeys(folders):
            yield from (posixpath.normpath(posixpath.join(folder, name)) for name in names)


def _is_package(tree: Tree, folder: str) -> bool:
    return f"{folder}/__init__.py" in tree or f"{folder}/package.json" in tree


def _is_packaging(path: str) -> bool:
    return _PACKAGING_NAME.fullmatch(posixpath.basename(path)) is not None


def _looks_like_settings(path: str) -> bool:
    return not _is_packaging(path) and bool(_SETTINGS_NAME.fullmatch(posixpath.basename(path)))
