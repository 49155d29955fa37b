"""The packages that a tree declares anywhere, and the distributions that an environment holds."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from packaging.utils import canonicalize_name
from pydantic import BaseModel, TypeAdapter, ValidationError

from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.python.declared_deps import (
    parse_requirement,
    read_metadata,
    read_requirements_file,
)
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import Sandbox, SandboxError
from proofmill.sandbox.git.project_folders import package_folders
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings

_FOR_DEVELOPMENT = re.compile(
    r"(?i)(?<![a-z])(dev|devel|develop|development|ci|local|(unit|py)?test(s|ing)?|lint(ing|ers?)?"
    r"|typ(e|es|ing|echeck)|mypy|pyright|docs?|documentation|cov|coverage|bench\w*|release|style"
    r"|format|pre-commit|qa|quality|checks?)(?![a-z])"
)
_REQUIREMENTS_FILE = re.compile(r"(?i).*(requirements|reqs|deps).*\.(txt|in|pip)")
# Files whose format is not read here. Any word in them may be a package.
_OTHER_FILE = re.compile(
    r"(?i)setup\.py|Pipfile|pixi\.toml|(.*env(ironment)?.*|meta|conda.*)\.ya?ml|manifest\.json"
    r"|.*(Docker|Container)file.*"
)
_SETUP_CFG_OPTIONS = re.compile(r"(?ms)^\[options.*?(?=^\[|\Z)")
_LOCKED_NAME = re.compile(r'(?m)^name = "([\w.-]+)"')
_WORD = re.compile(r"[A-Za-z][\w.-]*")
_ONLY_STUBS = re.compile(r"types-.*|.*-stubs")
# Well-known modules whose name is nothing like their package's.
_PACKAGE_OF_MODULE = {
    "pil": "pillow",
    "cv2": "opencv",
    "bs4": "beautifulsoup4",
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "mysqldb": "mysqlclient",
    "fitz": "pymupdf",
    "bson": "pymongo",
    "mpl_toolkits": "matplotlib",
    "google": "protobuf",
}


class DeclaredPackages:
    """What a tree and the settings declare. All names are normalised."""

    def __init__(self, tree: Tree, settings: Settings, environment: Environment) -> None:
        self._tree = tree
        self._settings = settings
        self._environment = environment
        self.for_use = [*environment.install_plan.needed, *settings.environment.packages]
        """The requirement lines for running the project, with those of optional features."""
        self.for_development: list[str] = []
        for name, lines in self._named_lists():
            if _FOR_DEVELOPMENT.search(name):
                self.for_development += lines
            else:
                self.for_use += lines

    def _named_lists(self) -> Iterator[tuple[str, Iterable[str]]]:
        tree = self._tree
        for folder in sorted(package_folders(tree)):
            project = read_metadata(tree, folder)
            yield "", project.runtime
            yield from project.extras.items()
            yield from project.groups.items()
        for path in tree:
            if _REQUIREMENTS_FILE.fullmatch(path):
                yield path, read_requirements_file(tree, path)

    @cached_property
    def names(self) -> set[str]:
        """Everything that is declared directly, or that may be."""
        settings = self._settings
        lines = [*self.for_use, *self.for_development]
        # A line that is a path or an address usually holds the package's name.
        texts = [line for line in lines if parse_requirement(line) is None]
        texts += [*settings.system_packages, *settings.setup]
        for path in self._tree:
            name = posixpath.basename(path)
            if _OTHER_FILE.fullmatch(name):
                texts.append(self._tree.text(path))
            elif name == "setup.cfg":
                texts += _SETUP_CFG_OPTIONS.findall(self._tree.text(path))
        words = {canonicalize_name(word) for text in texts for word in _WORD.findall(text)}
        return requirement_names(lines) | words

    @cached_property
    def _uninstalled(self) -> set[str]:
        """What is declared or locked, and not installed."""
        names = set(self.names)
        for path in self._tree.named("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"):
            names.update(map(canonicalize_name, _LOCKED_NAME.findall(self._tree.text(path))))
        return names - self._environment.installed.versions.keys() - {self._environment.name}

    @property
    def uninstalled_for_use(self) -> set[str]:
        """The packages of optional features and other platforms that are not installed."""
        return requirement_names(self.for_use) & self._uninstalled

    def is_left_uninstalled(self, module: str) -> bool:
        """Return whether a top-level module seems to be of a declared package that is missing."""
        return any(may_provide(name, module) for name in self._uninstalled)


def requirement_names(lines: Iterable[str]) -> set[str]:
    """Return the normalised names in those of the lines that are requirements."""
    requirements = filter(None, map(parse_requirement, lines))
    return {canonicalize_name(requirement.name) for requirement in requirements}


def may_provide(package: str, module: str) -> bool:
    """Guess from their names whether a package provides a top-level module."""
    if _ONLY_STUBS.fullmatch(package):
        return False
    module = canonicalize_name(_PACKAGE_OF_MODULE.get(module.lower(), module))
    if f"-{module}-" in f"-{package}-":
        return True
    module = module.replace("-", "")
    package = package.replace("-", "")
    if module in (package, package.removeprefix("py"), package.removesuffix("py"), f"py{package}"):
        return True
    return len(module) >= 4 and module in package


class Distribution(BaseModel):
    """One installed distribution."""

    paths: list[str]
    """Its files and folders directly in site-packages."""
    modules: list[str]
    """The top-level names by which it is imported."""
    requires: list[str]


_BY_NAME = TypeAdapter(dict[str, Distribution])


def read_distributions(sandbox: Sandbox) -> dict[str, Distribution]:
    """Return the distributions of the sandbox's environment by normalised name. None is run."""
    layout = sandbox.layout
    source = inside_source("proofmill.evaluators.inside", "list_distributions")
    argv = [layout.python, "-I", "-c", source, f"{layout.env}/venv"]
    result = sandbox.run(argv, timeout=120, output_limit=2**25)
    try:
        found = _BY_NAME.validate_json(result.stdout)
    except ValidationError:
        raise SandboxError(
            f"The installed packages could not be listed: {result.stderr[-300:]}"
        ) from None
    return {canonicalize_name(name): distribution for name, distribution in found.items()}


def with_dependencies(lines: Iterable[str], installed: Mapping[str, Distribution]) -> set[str]:
    """Return the names in these requirement lines, and of all that they need on any platform."""
    seen: set[tuple[str, str]] = set()
    pending = list(lines)
    while pending:
        requirement = parse_requirement(pending.pop())
        if requirement is None:
            continue
        name = canonicalize_name(requirement.name)
        for extra in ("", *map(canonicalize_name, requirement.extras)):
            if (name, extra) not in seen and name in installed:
                pending += [line for line in installed[name].requires if _applies(line, extra)]
            seen.add((name, extra))
    return {name for name, _ in seen}


def _applies(line: str, extra: str) -> bool:
    marker = line.partition(";")[2].replace("'", '"').replace("_", "-").replace(" ", "").lower()
    return "extra==" not in marker or f'extra=="{extra}"' in marker
