"""Works out what the install commands of a session put into its environment."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from proofmill.sandbox.env.discovery.model import Sourced
from proofmill.sandbox.env.discovery.package_managers import UV_OPTIONS
from proofmill.sandbox.env.discovery.traced_calls import UNKNOWN, Call, Context, split_options
from proofmill.sandbox.git.parse_project_files import Table, read_toml, strings, table
from proofmill.sandbox.git.project_folders import PACKAGING_FILES
from proofmill.sandbox.git.tree import Tree
from proofmill.sandbox.package_registries import is_pypi

ALL = "*"
_MAX_NAMES = 300
_PIP_OPTIONS = f"""{UV_OPTIONS} -r --requirement --requirements -c --constraint --constraints -e
    --editable -t --target --prefix --no-binary --only-binary --upgrade-strategy --use-feature
    --config-settings --progress-bar --timeout --retries --trusted-host --src --override"""
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "--index", "--default-index")
# They set up CI, or send its results elsewhere. No test needs them.
_CI_TOOLS = re.compile(
    r"pip|uv|pipx|pipenv|poetry(-.*)?|pdm|hatch|flit|nox(-.*)?|tox(-.*)?|twine|pre-commit(-uv)?"
    r"|(python-)?coveralls|codecov|codacy-coverage|build|wheel|pytest-github-actions-annotate-failures"
)
_BUILT_PROJECT = re.compile(rf"(.*\.whl|.*\.tar\.gz|.*{UNKNOWN}|dist/.*)\[([\w, .-]+)\]")
_PATH_WITH_EXTRAS = re.compile(r"(?:[\w.-]+ ?@ ?)?(?:file:(?://)?)?([^\[]*)(?:\[(.*)\])?")


@dataclass
class Installs:
    """What is installed. Each name or line maps to the file that asks for it."""

    extras: dict[str, str] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    lines: dict[str, Sourced[str]] = field(default_factory=dict)
    """By package, or else by the line itself. A later command replaces an earlier one's version."""

    @property
    def breadth(self) -> int:
        """How much is installed. A line that names a version most often only replaces one."""
        added = [line for line in self.lines.values() if not re.search(r"[=<>]", line.value)]
        return len(self.extras) + len(self.groups) + len(added)

    def holds(self, other: "Installs") -> bool:
        """Return whether all that another installs is installed here too, in whichever version."""
        return (
            other.extras.keys() <= self.extras.keys()
            and other.groups.keys() <= self.groups.keys()
            and other.lines.keys() <= self.lines.keys()
        )


def installs_of(calls: Iterable[Call], tree: Tree, pyproject: Table) -> Installs:
    """Return what these calls install. Calls of other programs are passed over."""
    installs = Installs()
    for call in calls:
        if call.program in _READERS:
            _READERS[call.program](_Reader(installs, tree, pyproject, call.context), call.args)
    return installs


@dataclass
class _Reader:
    """Reads one install command."""

    installs: Installs
    tree: Tree
    pyproject: Table
    context: Context

    def pip(self, args: tuple[str, ...]) -> None:
        options = split_options(args, _PIP_OPTIONS)
        if options.operands[:1] not in (["install"], ["sync"]) or options.has("-t", "--target"):
            return
        words = options.operands[1:] + options.values("-e", "--editable")
        files = options.values("-r", "--requirement", "--requirements")
        if options.operands[0] == "sync":
            words, files = [], words
        for path in files:
            self._file("-r", path)
        for path in options.values("-c", "--constraint", "--constraints"):
            self._file("-c", path)
        self._groups(name.rpartition(":")[2] for name in options.values("--group"))
        self._extras(options.words("--extra") + [ALL] * options.has("--all-extras"))
        # PyPI may hold a stranger's package under the name of one from another index.
        has_own_index = not all(map(is_pypi, options.values(*_INDEX_OPTIONS)))
        for word in words:
            if not self._local(word) and not has_own_index:
                self._package(word)

    def uv(self, args: tuple[str, ...]) -> None:
        options = split_options(args, UV_OPTIONS)
        for word in options.values("--with", "-w", "--with-editable"):
            for part in re.split(r",(?=[A-Za-z][^\]]*(?:\[|$))", word):
                if not self._local(part):
                    self._package(part)
        for path in options.values("--with-requirements"):
            self._file("-r", path)
        is_turned_off = "run" in args[:1] and self.context.variables.get("UV_NO_SYNC")
        if is_turned_off or options.has("--no-sync", "--no-project"):
            return
        if self.context.path(options.last("--project") or ".") and options.has("--project"):
            return
        extras = options.words("--extra")
        if options.has("--all-extras"):
            extras = self._all_extras()
        self._extras(set(extras) - set(options.values("--no-extra")))

        defaults = table(self.pyproject, "tool", "uv").get("default-groups", ["dev"])
        groups = {*options.values("--group", "--only-group"), *["dev"] * options.has("--dev")}
        if not options.has("--no-default-groups", "--only-group"):
            groups.update(self._all_groups() if defaults == "all" else strings(defaults))
        if options.has("--all-groups"):
            groups.update(self._all_groups())
        self._groups(groups - {*options.values("--no-group"), *["dev"] * options.has("--no-dev")})

    def poetry(self, args: tuple[str, ...]) -> None:
        options = split_options(args, "-E --extras --with --without --only")
        if options.operands[:1] not in (["install"], ["sync"]):
            return
        self._extras(options.words("-E", "--extras") + [ALL] * options.has("--all-extras"))
        details = table(self.pyproject, "tool", "poetry", "group")
        groups = {
            name
            for name in self._all_groups()
            if options.has("--all-groups") or not table(details, name).get("optional")
        }
        groups = set(options.words("--only")) or groups.union(options.words("--with"))
        self._groups(groups - {*options.words("--without"), *["dev"] * options.has("--no-dev")})

    def pdm(self, args: tuple[str, ...]) -> None:
        args = tuple(re.sub(r"^-dG", "-G", arg) for arg in args)
        options = split_options(args, "-G --group --with --without -L --lockfile")
        if options.operands[:1] not in (["install"], ["sync"]):
            return
        # PDM has one option for extras and groups.
        names = set(options.words("-G", "--group", "--with"))
        groups = set(self._all_groups())
        if ":all" in names:
            names = groups.union(self._all_extras())
        if options.has("--prod", "--production"):
            names -= groups
        elif not names & groups:
            names |= groups
        names -= set(options.words("--without"))
        self._extras(names - groups)
        self._groups(names)

    def rye(self, args: tuple[str, ...]) -> None:
        options = split_options(args, "--features")
        if options.operands[:1] == ["sync"]:
            self._extras(options.words("--features") + [ALL] * options.has("--all-features"))
            self._groups(["dev"] * (not options.has("--no-dev")))

    def flit(self, args: tuple[str, ...]) -> None:
        options = split_options(args, "--deps --extras --python")
        if options.operands[:1] == ["install"]:
            by_deps = {"all": [ALL], "develop": ["test", "doc", "dev"]}
            implied = by_deps.get(options.last("--deps") or "all", [])
            self._extras(options.words("--extras") or implied)

    def pipenv(self, args: tuple[str, ...]) -> None:
        options = split_options(args, "--python --categories")
        if options.operands[:1] not in (["install"], ["sync"]):
            return
        pipfile = read_toml(self.tree, self.context.path("Pipfile"))
        sections = ["packages", *["dev-packages"] * options.has("-d", "--dev")]
        for section in options.words("--categories") or sections:
            for name, details in table(pipfile, section).items():
                # One from a path, a repository or another index cannot be had by its name.
                if not table(details).keys() & {"path", "git", "file", "index"}:
                    extras = ",".join(strings(table(details).get("extras")))
                    version = table(details).get("version", details)
                    specifier = version if isinstance(version, str) and version != "*" else ""
                    self._package(f"{name}[{extras}]".removesuffix("[]") + specifier)

    def _all_extras(self) -> list[str]:
        declared = table(self.pyproject, "project", "optional-dependencies")
        return [*declared, *table(self.pyproject, "tool", "poetry", "extras")][:_MAX_NAMES] or [ALL]

    def _all_groups(self) -> list[str]:
        tools = table(self.pyproject, "tool")
        names = [*table(self.pyproject, "dependency-groups"), *table(tools, "poetry", "group")]
        names += table(tools, "pdm", "dev-dependencies")
        if any("dev-dependencies" in table(tools, tool) for tool in ("uv", "rye", "poetry")):
            names.append("dev")
        return names[:_MAX_NAMES]

    def _extras(self, names: Iterable[str], folder: str | None = None) -> None:
        if folder is None:
            folder = self._project_folder()
        known = sorted(name for name in names if name and UNKNOWN not in name)
        if folder:
            extras = ",".join(name for name in known if name != ALL)
            if self._is_project(folder):
                self._line(f"./{folder}[{extras}]".removesuffix("[]"))
            return
        if ALL in known:
            known = self._all_extras()
        for name in known:
            name = name if name == ALL else canonicalize_name(name)
            self.installs.extras.setdefault(name, self.context.source)

    def _groups(self, names: Iterable[str]) -> None:
        if self._project_folder():
            return
        declared = {canonicalize_name(name) for name in self._all_groups()}
        for name in sorted(declared.intersection(map(canonicalize_name, names))):
            self.installs.groups.setdefault(name, self.context.source)

    def _project_folder(self) -> str:
        """Return the folder of the project that a tool finds from where it runs."""
        folder = self.context.folder
        while folder and not self._is_project(folder):
            folder = posixpath.dirname(folder)
        return folder

    def _is_project(self, folder: str) -> bool:
        return any(posixpath.join(folder, name) in self.tree for name in PACKAGING_FILES)

    def _file(self, option: str, written: str) -> None:
        path = self.context.path(written)
        if path in self.tree and posixpath.basename(path) not in PACKAGING_FILES:
            self._line(f"{option} {path}")

    def _local(self, word: str) -> bool:
        """Add a folder of the project, or the wheel built from it. Returns False for the rest."""
        built = _BUILT_PROJECT.fullmatch(word)
        parts = _PATH_WITH_EXTRAS.fullmatch(word)
        if built:
            self._extras(re.findall(r"[\w.-]+", built[2]), "")
        elif parts and re.match(r"[./]|[\w.-]+/", parts[1]):
            folder = self.context.path(parts[1])
            self._extras(re.findall(r"[\w.-]+", parts[2] or ""), folder)
        else:
            return False
        return True

    def _package(self, word: str) -> None:
        if UNKNOWN in word or word.endswith((".whl", ".tar.gz", ".zip")) or "\n" in word:
            return
        try:
            requirement = Requirement(word)
        except InvalidRequirement:
            if re.match(r"git\+https://", word):
                self._line(word)
            return
        name = canonicalize_name(requirement.name)
        if name == canonicalize_name(str(table(self.pyproject, "project").get("name"))):
            self._extras(requirement.extras, "")
        elif not _CI_TOOLS.fullmatch(name):
            key = f"{name} {requirement.marker} {sorted(requirement.extras)}"
            if requirement.specifier or requirement.url or key not in self.installs.lines:
                self.installs.lines[key] = Sourced(word, self.context.source)

    def _line(self, line: str) -> None:
        self.installs.lines.setdefault(line, Sourced(line, self.context.source))


_READERS = {
    "pip": _Reader.pip,
    "uv": _Reader.uv,
    "poetry": _Reader.poetry,
    "pdm": _Reader.pdm,
    "rye": _Reader.rye,
    "flit": _Reader.flit,
    "pipenv": _Reader.pipenv,
}
