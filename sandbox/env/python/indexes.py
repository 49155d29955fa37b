"""Reads which package indexes a project names, and which packages it binds to one of them."""

import fnmatch
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from packaging.utils import canonicalize_name

from proofmill.sandbox.env.python.declared_deps import read_pipfile_lock, uv_source
from proofmill.sandbox.git.parse_project_files import Table, entries, read_toml, strings, table
from proofmill.sandbox.git.tree import Tree
from proofmill.sandbox.package_registries import (
    default_index,
    index_url,
    is_pypi,
    named_indexes,
    pypi_url,
    variable_part,
    with_login,
    without_credentials,
)

_INDEX_OPTION = re.compile(r"(-i|--index-url|--extra-index-url)[ =]*(\S+)")
_QUOTED_NAME = re.compile(r"""["']([\w.-]++)(?!\*)""")
_MAX_PATTERNS = 100


@dataclass(frozen=True)
class Index:
    """A package index. An empty `url` stands for the caller's default index."""

    url: str = ""
    name: str = ""
    """The name under which the caller may have set credentials for it."""
    is_flat: bool = False
    """True for a page of links to files, as `--find-links` takes."""


@dataclass
class Indexes:
    """Where a project's packages come from."""

    first: list[Index] = field(default_factory=list)
    """Searched before the default index."""
    default: Index = Index()
    last: list[Index] = field(default_factory=list)
    """Searched for what the default index lacks."""
    bound: dict[str, Index] = field(default_factory=dict)
    """The packages that come from one index or not at all."""
    strategy: str = ""
    """uv's `index-strategy`."""

    @property
    def searched(self) -> list[Index]:
        return [*self.first, self.default, *self.last]

    @property
    def all(self) -> list[Index]:
        return list(dict.fromkeys([*self.searched, *self.bound.values()]))

    def held_back(self) -> set[str]:
        """Return the bound packages that a plain search could take from another index."""
        searched = set(self.searched)
        return {name for name, index in self.bound.items() if index.url and searched != {index}}

    def add_option(self, line: str) -> bool:
        """Take in an option of a requirements file. Returns False if it names no index."""
        match = _INDEX_OPTION.fullmatch(line)
        if match is None:
            return False
        index = _index(match[2])
        if match[1] != "--extra-index-url":
            if index.url:
                self.default = index
        elif not index.url:
            self.last.append(index)
        elif index not in self.first:
            self.first.append(index)
        return True

    def without_new_names(self, base: "Indexes") -> "Indexes":
        """Return these without each name that the base does not give to the same address.

        Otherwise a change could point a name at its own server, and be sent the credentials.
        """
        trusted = base.all

        def checked(index: Index) -> Index:
            if index in trusted:
                return index
            return replace(index, name="")

        return replace(
            self,
            first=[checked(index) for index in self.first],
            default=checked(self.default),
            last=[checked(index) for index in self.last],
            bound={name: checked(index) for name, index in self.bound.items()},
        )


def address_with_credentials(index: Index) -> str:
    """Return an index's address, with the credentials that the caller has for this very index."""
    default_name, default_url = default_index()
    if not index.url or _is_same(index.url, default_url):
        index = Index(default_url or pypi_url(), default_name)
    name = variable_part(index.name)
    callers_own = {variable_part(key): url for key, url in named_indexes().items()}
    if not name or not _is_same(index.url, callers_own.get(name, index.url)):
        return index.url
    for prefix in ("UV_INDEX", "POETRY_HTTP_BASIC"):
        address = with_login(index.url, f"{prefix}_{name}")
        if address:
            return address
    return callers_own.get(name, index.url)


def _is_same(url: str, other: str) -> bool:
    return without_credentials(url).rstrip("/") == without_credentials(other).rstrip("/")


def _index(url: object, name: object = "", *, is_flat: bool = False) -> Index:
    """Return an index. The caller's default stands in for PyPI, which it may mirror."""
    if not url or is_pypi(str(url)):
        return Index()
    # uv takes a list of addresses with spaces between them.
    return Index(re.sub(r"\s", "%20", str(url)), str(name), is_flat)


def _tables(value: object) -> list[Table]:
    return [table(entry) for entry in entries(value)]


def read_indexes(tree: Tree, members: Collection[str], chosen: Collection[str]) -> Indexes:
    """Return what the files of uv, Poetry, PDM and Pipenv say.

    `members` are the folders of the workspace, and `chosen` the extras and groups to install.
    """
    indexes = Indexes()
    pyproject = read_toml(tree, "pyproject.toml")
    projects = [pyproject, *(read_toml(tree, f"{folder}/pyproject.toml") for folder in members)]
    _read_uv(indexes, read_toml(tree, "uv.toml"), projects, chosen)
    _read_poetry(indexes, table(pyproject, "tool", "poetry"), read_toml(tree, "poetry.lock"))
    _read_pdm(indexes, table(pyproject, "tool", "pdm"), tree)
    _read_pipfile(indexes, tree)
    _read_uv_lock(indexes, read_toml(tree, "uv.lock"))
    return indexes


def _read_uv(
    indexes: Indexes, uv_toml: Table, projects: list[Table], chosen: Collection[str]
) -> None:
    tables = [uv_toml, *(table(project, "tool", "uv") for project in projects)]
    by_name: dict[str, Index] = {}
    for settings in tables:
        for entry in _tables(settings.get("index")):
            is_flat = entry.get("format") == "flat"
            index = _index(entry.get("url"), entry.get("name", ""), is_flat=is_flat)
            by_name.setdefault(str(entry.get("name")), index)
            if entry.get("explicit"):
                continue
            if entry.get("default"):
                indexes.default = index
            else:
                indexes.first.append(index)
        for section in (settings, table(settings, "pip")):
            indexes.first += [_index(url) for url in strings(section.get("extra-index-url"))]
            if "index-url" in section:
                indexes.default = _index(section["index-url"])
            if str(section.get("index-strategy")) in ("unsafe-best-match", "unsafe-first-match"):
                indexes.strategy = section["index-strategy"]
    for settings in tables:
        for package, alternatives in table(settings, "sources").items():
            name = uv_source(alternatives, chosen).get("index")
            if name is not None:
                _bind(indexes, package, str(name), by_name)


def _bind(indexes: Indexes, package: str, name: str, by_name: dict[str, Index]) -> None:
    """Bind a package to a named index. One that nobody defines can give no package."""
    index = by_name.get(name)
    if index is None and name.lower() == "pypi":
        index = Index()
    if index is None:
        index = _index(named_indexes().get(name, f"undefined:{name}"), name)
    indexes.bound[canonicalize_name(package)] = index


def _read_poetry(indexes: Indexes, poetry: Table, lock: Table) -> None:
    by_name = {}
    primary = []
    for source in _tables(poetry.get("source")):
        index = _index(source.get("url"), source.get("name", ""))
        by_name[str(source.get("name"))] = index
        priority = source.get("priority", "primary")
        if priority in ("supplemental", "secondary") or source.get("secondary"):
            indexes.last.append(index)
        elif priority != "explicit":
            primary.append(index)
    locked = _tables(lock.get("package"))
    # A primary source turns PyPI off, except in the old versions of Poetry that locked from both.
    if primary and all("source" in package for package in locked):
        indexes.default = primary.pop()
    indexes.first += primary

    for package in locked:
        source = table(package, "source")
        if source.get("type") == "legacy":
            index = _index(source.get("url"), source.get("reference", ""))
            indexes.bound[canonicalize_name(str(package.get("name")))] = index
    groups = [table(group, "dependencies") for group in table(poetry, "group").values()]
    for dependencies in (table(poetry, "dependencies"), table(poetry, "dev-dependencies"), *groups):
        for name, alternatives in dependencies.items():
            source_name = uv_source(alternatives, ()).get("source")
            if source_name is not None:
                _bind(indexes, name, str(source_name), by_name)


def _read_pdm(indexes: Indexes, pdm: Table, tree: Tree) -> None:
    sources = _tables(pdm.get("source"))
    if not sources:
        return
    locked = _tables(read_toml(tree, "pdm.lock").get("package"))
    known = {canonicalize_name(str(package.get("name"))) for package in locked}
    known.update(map(canonicalize_name, _QUOTED_NAME.findall(tree.text("pyproject.toml"))))
    patterns = []
    for source in sources:
        is_flat = source.get("type") == "find_links"
        index = _index(source.get("url"), source.get("name", ""), is_flat=is_flat)
        if source.get("name") == "pypi":
            indexes.default = index
        else:
            indexes.first.append(index)
        patterns += [(pattern, index) for pattern in strings(source.get("include_packages"))]
    for pattern, index in patterns[:_MAX_PATTERNS]:
        for name in fnmatch.filter(known, canonicalize_name(pattern)):
            indexes.bound[name] = index


def _read_pipfile(indexes: Indexes, tree: Tree) -> None:
    pipfile = read_toml(tree, "Pipfile")
    by_name = {}
    for source in _tables(pipfile.get("source")):
        by_name[str(source.get("name"))] = _index(source.get("url"), source.get("name", ""))
    if not by_name:
        return
    indexes.default = next(iter(by_name.values()))
    packages = {**read_pipfile_lock(tree), **table(pipfile, "packages")}
    for package, details in {**packages, **table(pipfile, "dev-packages")}.items():
        name = table(details).get("index")
        if name is not None and by_name.get(str(name)) != indexes.default:
            _bind(indexes, package, str(name), by_name)


def _read_uv_lock(indexes: Indexes, lock: Table) -> None:
    """Bind each package that is locked from one index only, unless that is the default."""
    registries: dict[str, set[str]] = defaultdict(set)
    counts: Counter[str] = Counter()
    for name, registry in _locked_registries(lock):
        registries[name].add(registry)
        counts[registry] += 1
    declared = {index.url.rstrip("/"): index for index in indexes.all}
    if counts and index_url():
        # Whoever locked had a default index of their own, and the caller's takes its place.
        declared.setdefault(counts.most_common(1)[0][0], Index())
    for name, urls in registries.items():
        if len(urls) == 1 and name not in indexes.bound:
            url = urls.pop()
            index = declared.get(url, _index(url))
            if index.url and index != indexes.default:
                indexes.bound[name] = index


def _locked_registries(lock: Table) -> Iterator[tuple[str, str]]:
    for package in _tables(lock.get("package")):
        registry = table(package, "source").get("registry")
        if registry:
            yield canonicalize_name(str(package.get("name"))), str(registry).rstrip("/")
