"""Detects what a project's tests need, from the names and conventions that projects use."""

import re
from collections.abc import Callable, Collection, Iterable

from packaging.utils import canonicalize_name

from proofmill.sandbox.env.python.declared_deps import (
    expand_pip_lines,
    name_of,
    read_requirements_file,
)
from proofmill.sandbox.env.python.django_settings import django_variables, pytest_settings_text
from proofmill.sandbox.git.read_toml_and_ini import read_ini, read_toml, strings, table
from proofmill.sandbox.git.tree import Tree

# Names of extras, groups and requirements files. "" is a plain requirements.txt.
_TEST_NAMES = ("test", "tests", "testing", "unittest", "unittests", "pytest")
_TYPING_NAMES = ("typing", "types", "type", "mypy", "typecheck", "type-check")
_DEVELOPMENT_NAMES = ("dev", "develop", "development", "devel", "ci", "local")
_RUNTIME_NAMES = ("", "base", "main", "common", "prod", "production")

# pytest refuses to start, or passes over tests, if its settings use a plugin that is missing.
_PLUGIN_PATTERNS = {
    "pytest-cov": r"--(no-)?cov\b",
    "pytest-xdist": r"(?<![\w-])(-n[ ',\"=]*(auto|logical|\d)|--numprocesses|--dist\b)",
    "pytest-timeout": r"--timeout\b|'timeout':",
    "pytest-asyncio": r"asyncio[_-](mode|default)",
    "pytest-benchmark": r"--benchmark-",
    "pytest-django": r"(?i)django_settings_module|--ds\b",
    "pytest-rerunfailures": r"--reruns\b",
}
_IMPORT_NAMES = {
    "pillow": "pil",
    "beautifulsoup4": "bs4",
    "scikit-learn": "sklearn",
    "attrs": "attr",
}
# Not indented imports: tests can usually do without those, and they may be huge.
_TOP_LEVEL_IMPORT = re.compile(r"(?m)^(?:from (\w+)|import ([\w., ]+))")
_MAX_TEST_FILES = 1000

_TOX_REFERENCE = re.compile(r"\{\[(?P<section>[^\]]+)\](?P<key>\w+)\}")
_TOX_ROOT = re.compile(r"\{tox_?(inidir|root)\}")
_TOX_CONDITION = re.compile(r"[\w{}!,.\- ]+:\s")


class DependencyDetector:
    """Picks requirement lines out of one project's extras, groups, requirements files and tox."""

    def __init__(
        self,
        tree: Tree,
        extras: dict[str, list[str]],
        groups: dict[str, list[str]],
        is_test_file: Callable[[str], bool],
        *,
        use_files: bool,
    ) -> None:
        """Without `use_files`, requirements files and tox's `deps` are passed over."""
        self._tree = tree
        self._extras = extras
        self._groups = groups
        self._is_test_file = is_test_file
        self._use_files = use_files
        self._files = _requirements_files(tree) if use_files else {}

    def runtime(self) -> list[str]:
        """Return the runtime requirements of a project that lists none in its packaging."""
        return self._from_files(_RUNTIME_NAMES)

    def for_tests(self) -> list[str]:
        """Return what the tests, mypy and ruff need."""
        lines = self._declared_for_tests()
        if lines:
            lines += self._groups.get("dev", [])
        else:
            lines = self._named(_DEVELOPMENT_NAMES) + self._from_files([""])
        lines += self._named(_TYPING_NAMES)

        plugins = _pytest_plugins(self._tree)
        used = {"mypy", "ruff", *plugins, *self._imported_by_tests()}
        declared_elsewhere = [line for line in self._all_lines() if used & _import_names(line)]
        lines += _new_packages(declared_elsewhere, lines)
        lines += _new_packages(plugins, lines)
        return lines

    def for_programs(self, programs: Collection[str]) -> list[str]:
        """Return the lines that declare these programs, in whichever group or file."""
        lines = [line for line in self._all_lines() if name_of(line) in programs]
        return _new_packages(lines, [])

    def _declared_for_tests(self) -> list[str]:
        tree = self._tree
        names_in_tox = [*_tox_setting(tree, "extras"), *_tox_setting(tree, "dependency_groups")]
        lines = self._named([*_TEST_NAMES, *names_in_tox])
        if self._use_files:
            lines += _new_packages(expand_pip_lines(tree, _tox_setting(tree, "deps")), lines)
        return lines

    def _all_lines(self) -> list[str]:
        return self._named([*self._groups, *self._extras, *self._files])

    def _named(self, names: Iterable[str]) -> list[str]:
        """Return the lines of the extras, groups and requirements files with these names."""
        unique_names = list(dict.fromkeys(canonicalize_name(name) for name in names))
        lines = []
        for name in unique_names:
            lines += self._extras.get(name, [])
            lines += self._groups.get(name, [])
        return lines + self._from_files(unique_names)

    def _from_files(self, names: Iterable[str]) -> list[str]:
        lines: list[str] = []
        for name in names:
            for path in self._files.get(name, []):
                lines += read_requirements_file(self._tree, path)
        return lines

    def _imported_by_tests(self) -> set[str]:
        tree = self._tree
        paths = [path for path in tree if path.endswith(".py") and self._is_test_file(path)]
        imported = set()
        for path in sorted(paths)[:_MAX_TEST_FILES]:
            imported.update(tree.derive(path, _top_level_imports))
        return imported


def _new_packages(lines: Iterable[str], known_lines: list[str]) -> list[str]:
    """Return the first line for each package not yet known. Two files may pin it differently."""
    seen = {name_of(line) for line in known_lines}
    new_lines = []
    for line in lines:
        name = name_of(line)
        if name not in seen:
            seen.add(name)
            new_lines.append(line)
    return new_lines


def _import_names(line: str) -> set[str]:
    """Return a package's name, and the lower-case names by which it is likely to be imported."""
    name = name_of(line)
    module = _IMPORT_NAMES.get(name) or re.sub(r"^py(thon-)?", "", name)
    return {name, name.replace("-", "_"), module.replace("-", "_")}


def _top_level_imports(source: str) -> list[str]:
    """Return the packages that a module imports unconditionally, in lower case."""
    names = []
    for after_from, after_import in _TOP_LEVEL_IMPORT.findall(source):
        names += re.findall(r"(?:^|,) *(\w+)", (after_from or after_import).lower())
    return names


def _requirements_files(tree: Tree) -> dict[str, list[str]]:
    """Group requirements files by name: "dev" for requirements-dev.txt, and so on.

    The folder counts too, so tests/requirements.txt has the name "tests".
    """
    files: dict[str, list[str]] = {}
    for path in tree:
        if path.endswith(".txt") and "requirements" in path and path.count("/") <= 1:
            words = re.split(r"[-_./]", path.removesuffix(".txt"))
            unique_words = dict.fromkeys(word for word in words if word != "requirements")
            files.setdefault("-".join(unique_words), []).append(path)
    return files


# tox


def _tox_setting(tree: Tree, key: str) -> list[str]:
    """Return a list from tox's default environment, without lines for particular environments."""
    pyproject = read_toml(tree, "pyproject.toml")
    for settings in (read_toml(tree, "tox.toml"), table(pyproject, "tool", "tox")):
        values = strings(table(settings, "env_run_base").get(key))
        if values:
            return values

    sections = read_ini(tree, "tox.ini") or read_ini(tree, "setup.cfg")

    def referenced_value(reference: re.Match[str]) -> str:
        return sections.get(reference["section"], {}).get(reference["key"], "")

    text = _TOX_REFERENCE.sub(referenced_value, sections.get("testenv", {}).get(key, ""))
    values = []
    for raw_line in _TOX_ROOT.sub(".", text).splitlines():
        line = raw_line.strip()
        if not line or _TOX_CONDITION.match(line) or "{" in line:
            continue
        if key == "deps":  # A comma is part of a version range there.
            values.append(line)
        else:
            values += [part.strip() for part in line.split(",")]
    return values


# pytest's plugins, and Django


def _pytest_plugins(tree: Tree) -> list[str]:
    """Return the plugins that pytest's settings rely on, or that a Django project needs."""
    text = pytest_settings_text(tree)
    plugins = [plugin for plugin, pattern in _PLUGIN_PATTERNS.items() if re.search(pattern, text)]
    if django_variables(tree):
        plugins.append("pytest-django")
    return plugins
