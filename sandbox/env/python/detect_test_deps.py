"""What `manage.py test` would set up, for a Django project that tells pytest nothing."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator

from packaging.utils import canonicalize_name

from proofmill.sandbox.env.python import requirements
from proofmill.sandbox.env.python.metadata import ProjectMetadata
from proofmill.sandbox.env.python.overrides import EnvironmentOverrides
from proofmill.sandbox.env.python.requirements import name_of, tox_setting
from proofmill.sandbox.git.toml_and_ini import pytest_settings_text
from proofmill.sandbox.git.tree import Tree

_SETTINGS = re.compile(r"""DJANGO_SETTINGS_MODULE['"]\s*(?:,|\]\s*=)\s*['"]([\w.]+)""")
_TOLD = re.compile(r"(?i:django_settings_module)|--ds\b|django\.setup|settings\.configure")
_NOT_THE_PROJECT = re.compile(r"example|demo")


def manage_script(tree: Tree) -> str | None:
    """The `manage.py` nearest the top, if no other is as near."""
    scripts = [path for path in tree.named("manage.py") if not _NOT_THE_PROJECT.search(path)]
    for depth in range(3):
        if nearest := [path for path in scripts if path.count("/") == depth]:
            return nearest[0] if len(nearest) == 1 else None
    return None


def django_variables(tree: Tree) -> dict[str, str]:
    script = manage_script(tree)
    named = _SETTINGS.search(tree.text(script)) if script else None
    if script is None or named is None:
        return {}
    conftests = map(tree.text, tree.named("conftest.py"))
    if any(map(_TOLD.search, (pytest_settings_text(tree), *conftests))):
        return {}
    return {"DJANGO_SETTINGS_MODULE": named[1], "PYTHONPATH": posixpath.dirname(script) or "."}


# Guesses what a project's tests need, from the names and habits that projects have.

_TEST = ("test", "tests", "testing", "unittest", "unittests", "pytest")
_TYPING = ("typing", "types", "type", "mypy", "typecheck", "type-check")
_DEVELOPMENT = ("dev", "develop", "development", "devel", "ci", "local")
_RUNTIME = ("", "base", "main", "common", "prod", "production")
# pytest refuses to start, or passes over tests, if its settings use a plugin that is missing.
_PLUGIN_SIGNS = {
    "pytest-cov": r"--(no-)?cov\b",
    "pytest-xdist": r"(?<![\w-])(-n[ ',\"=]*(auto|logical|\d)|--numprocesses|--dist\b)",
    "pytest-timeout": r"--timeout\b|'timeout':",
    "pytest-asyncio": r"asyncio[_-](mode|default)",
    "pytest-benchmark": r"--benchmark-",
    "pytest-django": r"(?i)django_settings_module|--ds\b",
    "pytest-rerunfailures": r"--reruns\b",
}
_MODULES = {"pillow": "pil", "beautifulsoup4": "bs4", "scikit-learn": "sklearn", "attrs": "attr"}
_TEST_FILE = re.compile(r"(^|/)(test[^/]*|[^/]*_test|conftest)\.py$")
# Not the indented ones: tests can usually do without those, and they may be huge.
_PLAIN_IMPORT = re.compile(r"(?m)^(?:from (\w+)|import ([\w., ]+))")
_TEST_FILES_READ = 1000


class Guesses:
    """Each kind of source is passed over if the settings choose for it."""

    def __init__(
        self, tree: Tree, project: ProjectMetadata, overrides: EnvironmentOverrides
    ) -> None:
        self._tree = tree
        self._extras = project.extras if overrides.extras is None else {}
        self._groups = project.groups if overrides.groups is None else {}
        self._files = _requirement_files(tree) if overrides.requirements is None else {}
        self._uses_tox = overrides.requirements is None

    def runtime(self) -> list[str]:
        """For a project that declares no dependencies in its packaging."""
        return self._in_files(_RUNTIME)

    def for_tests(self) -> list[str]:
        tree = self._tree
        in_tox = [*tox_setting(tree, "extras"), *tox_setting(tree, "dependency_groups")]
        lines = self._named([*_TEST, *in_tox])
        tox = requirements.from_lines(tree, tox_setting(tree, "deps")) if self._uses_tox else ()
        lines += _not_among(tox, lines)
        if lines:
            lines += self._groups.get("dev", [])
        else:
            lines = self._named(_DEVELOPMENT) + self._in_files([""])
        lines += self._named(_TYPING)
        plugins = [*_plugins_in_use(tree), *["pytest-django"] * bool(django_variables(tree))]
        sought = {"mypy", "ruff", *plugins, *_imported_by_tests(tree)}
        lines += _not_among((line for line in self._anywhere() if sought & _aliases(line)), lines)
        return lines + _not_among(plugins, lines)

    def tools(self, programs: Collection[str]) -> list[str]:
        """The lines that declare these programs, in whichever group or file."""
        return _not_among((line for line in self._anywhere() if name_of(line) in programs), [])

    def _anywhere(self) -> list[str]:
        return self._named([*self._groups, *self._extras, *self._files])

    def _named(self, names: Iterable[str]) -> list[str]:
        names = list(dict.fromkeys(map(canonicalize_name, names)))
        tables = (self._extras, self._groups)
        declared = [line for name in names for known in tables for line in known.get(name, [])]
        return declared + self._in_files(names)

    def _in_files(self, purposes: Iterable[str]) -> list[str]:
        paths = [path for purpose in purposes for path in self._files.get(purpose, [])]
        return [line for path in paths for line in requirements.from_file(self._tree, path)]


def _not_among(lines: Iterable[str], known: list[str]) -> list[str]:
    """The first line for each further package, since two files may pin it differently."""
    have = set(map(name_of, known))
    firsts: dict[str, str] = {}
    for line in lines:
        firsts.setdefault(name_of(line), line)
    return [line for name, line in firsts.items() if name not in have]


def _aliases(line: str) -> set[str]:
    """A package's name, and the names by which it is likely to be imported."""
    name = name_of(line)
    module = _MODULES.get(name) or re.sub(r"^py(thon-)?", "", name)
    return {name, name.replace("-", "_"), module.replace("-", "_")}


def _requirement_files(tree: Tree) -> dict[str, list[str]]:
    """By purpose: `requirements-dev.txt` is under "dev", and `tests/requirements.txt` "tests"."""
    found: dict[str, list[str]] = {}
    for path in tree:
        if path.endswith(".txt") and "requirements" in path and path.count("/") <= 1:
            words = re.split(r"[-_./]", path.removesuffix(".txt"))
            purpose = "-".join(dict.fromkeys(word for word in words if word != "requirements"))
            found.setdefault(purpose, []).append(path)
    return found


def _imported_by_tests(tree: Tree) -> Iterator[str]:
    tests = filter(_TEST_FILE.search, (path for path in tree if "test" in path))
    for path in sorted(tests)[:_TEST_FILES_READ]:
        yield from tree.derive(path, _plainly_imported)


def _plainly_imported(text: str) -> list[str]:
    lines = ((package or modules).lower() for package, modules in _PLAIN_IMPORT.findall(text))
    return [name for line in lines for name in re.findall(r"(?:^|,) *(\w+)", line)]


def _plugins_in_use(tree: Tree) -> Iterator[str]:
    text = pytest_settings_text(tree)
    return (plugin for plugin, sign in _PLUGIN_SIGNS.items() if re.search(sign, text))
