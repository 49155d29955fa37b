"""Installs a plan's dependencies with uv, in a sandbox that holds no file of the repository."""

import json
import logging
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from proofmill.sandbox.env.python.declared_deps import name_of
from proofmill.sandbox.env.python.indexes import Index, Indexes, address_with_credentials
from proofmill.sandbox.env.python.install_plan import InstallPlan
from proofmill.sandbox.exec.protocol import (
    CONFINED_ROOT,
    CommandResult,
    Sandbox,
    SandboxError,
    UnsupportedConfig,
)
from proofmill.sandbox.package_registries import certificates, clean_log, uv_variables

logger = logging.getLogger(__name__)

_SECONDS = 1800
_NETWORK_OR_DISK_ERROR = re.compile(
    r"error sending request|Request failed after|dns error|invalid peer certificate"
    r"|No space left on device|HTTP status server error|\(?40[137] (Unauthorized|Forbidden|Proxy)"
    r"|Failed to fetch: |Failed to download `\S+`\s+\S+ Failed to (fetch|extract)"
)
_OTHER_PYTHON = re.compile(r"Python version|Python ABI tag|Python implementation tag")
_NOTHING_THAT_OLD = re.compile(
    r"there are no versions of ([\w.-]+)[ ,].*`\1` was filtered by `exclude-newer`"
)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# Older build tools cannot all install a project in place.
_OLDEST_BUILD_TOOLS = "2022-11-01"
# A new environment of these held setuptools, so packages of their time rely on pkg_resources.
_WITH_SETUPTOOLS = ("3.9", "3.10", "3.11")
_RARELY_IMPORTED = r"/(test|tests|idlelib|turtledemo|site-packages)/"
_OLDEST_ADDED_PYTEST = "pytest>=7"
_DAY_OF_THAT_PYTEST = "2022-02-15"
# A .pth file that puts the project, which each sandbox installs itself, ahead of its dependencies.
_PATH_HOOK = (
    "import os, site, sys; known = len(sys.path); "
    "site.addsitedir(os.environ.get('PROOFMILL_SITE', '/sandbox/own/site')); "
    "added = sys.path[known:]; del sys.path[known:]; "
    "place = sys.path.index({site!r}); sys.path[place:place] = added\n"
)
_LOCALE_HOOK = "import os; os.environ.setdefault('LOCPATH', {folder!r})\n"
_DESCRIBE_PYTHON = (
    "import sysconfig; print(sysconfig.get_python_version(), sysconfig.get_path('purelib'))"
)
_SET_CONTENT_TIMES = """\
import os, sys, zlib
for top in sys.argv[2:]:
    for parent, _, names in os.walk(top):
        for path in [os.path.join(parent, name) for name in names if name.endswith(sys.argv[1])]:
            if os.path.isfile(path) and not os.path.islink(path):
                with open(path, "rb") as file:
                    time = 2**29 + zlib.crc32(file.read()) % 2**30
                os.utime(path, (time, time))
"""


class InstallError(Exception):
    """The dependencies, as declared, cannot be installed."""


@dataclass
class InstalledPackages:
    """What an environment holds. It is cached under these field names."""

    versions: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    """The `wanted` lines that could not be installed."""
    ignored_pins: bool = False
    """Whether the `needed` lines could be installed only without the pins."""
    python: str = ""
    """The interpreter's version, such as "3.11"."""
    needs_other_python: bool = False
    """Whether the version of Python stood in the way of a line or a pin."""
    undated: list[str] = field(default_factory=list)
    """The packages of which the index has no release as old as the plan's date."""


class Installer:
    """Fills the environment folder of one sandbox of `Backend.build_environment`."""

    def __init__(self, sandbox: Sandbox, plan: InstallPlan, preferred_pins: set[str]) -> None:
        """`preferred_pins` are kept to if that is possible, and otherwise dropped in silence."""
        self._sandbox = sandbox
        self._plan = plan
        self._preferred_pins = preferred_pins
        self._indexes = plan.indexes
        self._exclude_newer = plan.exclude_newer
        self._undated: set[str] = set()  # Packages to which that date does not apply.
        self._kept: set[str] = set()  # Pins that are never dropped.
        self._python_was_refused = False
        self._wheels_only = False
        self._env = sandbox.layout.env
        self._python = sandbox.layout.venv_python
        self._variables = {
            **uv_variables(sandbox.layout.host_alias),
            "UV_CACHE_DIR": f"{self._env}/cache",
            "UV_PYTHON_INSTALL_DIR": f"{self._env}/python",
            "PATH": f"{self._env}/rust/bin:{sandbox.layout.system_path}",
            "UV_NO_CONFIG": "1",
            "UV_NO_PROGRESS": "1",
            "NO_COLOR": "1",
        }
        bundle = certificates()
        if bundle:
            bundle_path = f"{sandbox.layout.own}/certificates.pem"
            sandbox.write(bundle_path, bundle)
            self._variables["SSL_CERT_FILE"] = bundle_path
            self._variables["GIT_SSL_CAINFO"] = bundle_path

    def install(self, python: str) -> InstalledPackages:
        """Make a virtual environment on this Python, and install the plan in it."""
        _require_reachable(self._plan.indexes)
        self._create_venv(python, f"{self._env}/venv")
        installed = self._install_dependencies()
        installed.needs_other_python = self._python_was_refused
        self._install_build_tools()
        installed.left_out += self._install_added()
        self._install_optional()
        installed.versions = self._versions()
        installed.undated = sorted(self._undated & installed.versions.keys())
        installed.python = self._finish()
        return installed

    def fetch_python(self, python: str) -> None:
        """Have uv download a Python into the environment folder, where `install` will find it."""
        self._create_venv(python, f"{self._sandbox.layout.tmp}/venv")
        # It comes without bytecode, and later sandboxes would compile each import anew. By hash,
        # since copies of the layer need not keep the files' times.
        argv = [f"{self._sandbox.layout.tmp}/venv/bin/python", "-I", "-m", "compileall", "-qqf"]
        argv += ["-j0", "--invalidation-mode", "checked-hash", "-x", _RARELY_IMPORTED]
        self._run([*argv, f"{self._env}/python"])
        self._run(["rm", "-rf", f"{self._env}/cache"])

    def _create_venv(self, python: str, folder: str) -> None:
        uv = self._sandbox.layout.uv
        result = self._run([uv, "venv", "--no-project", "--python", python, folder])
        if not result.ok:
            raise UnsupportedConfig(
                f"Python {python} is not installed, and uv could not fetch it. Install it and use "
                "--sandbox bwrap, or set environment.python to another version.\n"
                + _error_tail(result)
            )

    def _install_dependencies(self) -> InstalledPackages:
        """Install everything at once if possible, and otherwise as much as fits."""
        plan = self._plan
        wanted = plan.wanted - plan.added
        everything = plan.needed | wanted
        if not everything:
            return InstalledPackages()
        if self._preferred_pins and self._try(everything, plan.pins | self._preferred_pins):
            return InstalledPackages()
        if self._try(everything, plan.pins):
            return InstalledPackages()

        logger.debug("The dependencies cannot all be installed together. Trying them in parts.")
        pins = plan.pins
        if plan.needed and not self._try(plan.needed, pins):
            pins = set()
            _raise_if_failed(self._pip_install(plan.needed, pins))
        left_out = self._install_what_fits(sorted(wanted), set(plan.needed), pins)
        return InstalledPackages(left_out=left_out, ignored_pins=pins != plan.pins)

    def _install_build_tools(self) -> None:
        if not self._plan.build:
            return
        if self._plan.exclude_newer:
            self._exclude_newer = max(self._plan.exclude_newer, _OLDEST_BUILD_TOOLS)
        # Hatchling and others ask for `editables` only once they are running.
        tools = [*self._plan.build, "editables", "wheel"]
        target = ("--target", f"{self._env}/build")
        if self._indexes.default == Index():
            _raise_if_failed(self._pip_install(tools, (), *target))
            return
        _raise_if_failed(self._pip_install(self._plan.build, (), *target))
        self._pip_install(tools, (), *target)  # The project's index need not have ours.

    def _install_added(self) -> list[str]:
        """Install the linters' packages and our tools around the project's. Return the rest."""
        plan = self._plan
        self._exclude_newer = plan.exclude_newer
        left_out = self._add(plan.added & plan.for_linters)
        tools = plan.added - plan.for_linters
        if plan.exclude_newer and plan.python in _WITH_SETUPTOOLS:
            self._add(["setuptools<81"])
        # A new pytest is the likeliest thing to break old tests.
        if plan.exclude_newer and "pytest" in tools:
            self._exclude_newer = max(plan.exclude_newer, _DAY_OF_THAT_PYTEST)
            self._add([_OLDEST_ADDED_PYTEST])
        # The others may not have existed then, nor be on the project's own index.
        self._exclude_newer = None
        self._indexes = replace(plan.indexes, last=[*plan.indexes.last, Index()])
        return left_out + self._add(tools)

    def _install_optional(self) -> None:
        """Install what fits of the optional packages. Compiling one could take many minutes."""
        self._exclude_newer = self._plan.exclude_newer
        self._indexes = self._plan.indexes
        self._wheels_only = True
        self._add(self._plan.optional)

    def _add(self, lines: Collection[str]) -> list[str]:
        """Install the packages that are missing, and change no other. Return what is left out."""
        if not lines:
            return []
        versions = self._versions()
        self._kept = {f"{name}=={version}" for name, version in versions.items()}
        missing = [line for line in sorted(lines) if name_of(line) not in versions]
        pins = {pin for pin in self._plan.pins if name_of(pin) not in versions}
        preferred = {pin for pin in self._preferred_pins if name_of(pin) not in versions}
        if missing and preferred and self._try(missing, pins | preferred):
            return []
        left_out = self._install_what_fits(missing, set(), pins)
        if not left_out:
            return []
        versions = self._versions()  # Two lines may have asked for two versions of one package.
        return [line for line in left_out if name_of(line) not in versions]

    def _versions(self) -> dict[str, str]:
        frozen = self._uv("pip", "freeze", "--python", self._python).stdout
        pins = re.findall(r"(?m)^(\S+)==(\S+)", frozen)
        return {name_of(name): version for name, version in pins}

    def _install_what_fits(self, lines: list[str], accepted: set[str], pins: set[str]) -> list[str]:
        """Install lines beside the `accepted` ones, to which they are added. Return the others.

        It halves the list until the lines that cannot be installed stand alone.
        """
        if not lines or self._try(accepted.union(lines), pins):
            accepted.update(lines)
            return []
        if len(lines) == 1:
            fits_without_pins = bool(pins) and self._try(accepted.union(lines), ())
            return [] if fits_without_pins else lines
        middle = len(lines) // 2
        left_out = self._install_what_fits(lines[:middle], accepted, pins)
        return left_out + self._install_what_fits(lines[middle:], accepted, pins)

    def _try(self, lines: Iterable[str], pins: Iterable[str]) -> bool:
        """Install these lines, and return whether that worked."""
        return self._pip_install(lines, pins).ok

    def _pip_install(
        self, lines: Iterable[str], pins: Iterable[str], *options: str
    ) -> CommandResult:
        """Install these lines, and the bound packages that they depend on.

        uv binds only direct requirements to an index. So any other bound package is held back,
        and asked for by name once it turns out to be missing.
        """
        requirements = set(lines)
        while True:
            held_back = self._indexes.held_back() - set(map(name_of, requirements))
            result = self._install_once(requirements, pins, held_back, options)
            # The index may have lost a package's old releases, as it did those of atomicwrites.
            lost = _NOTHING_THAT_OLD.search(" ".join(result.stderr.split()))
            if lost and lost[1] not in self._undated:
                self._undated.add(lost[1])
                continue
            if not result.ok or not held_back:
                return result
            report = self._uv("pip", "check", "--python", self._python).output
            missing = re.findall(r"requires `([^`]+)`, but it's not installed", report)
            bound = {line for line in missing if name_of(line) in held_back}
            if not bound:
                return result
            requirements |= bound

    def _install_once(
        self, lines: set[str], pins: Iterable[str], held_back: set[str], options: Iterable[str]
    ) -> CommandResult:
        argv = ["pip", "install", "--python", self._python, *options]
        if self._exclude_newer:
            argv += ["--exclude-newer", f"{self._exclude_newer}T23:59:59Z"]
            argv += [f"--exclude-newer-package={name}=false" for name in sorted(self._undated)]
        if self._wheels_only:
            argv.append("--only-binary=:all:")
        if self._indexes.strategy:
            argv += ["--index-strategy", self._indexes.strategy]
        bound = {line for line in lines if name_of(line) in self._indexes.bound}
        if bound:
            self._sandbox.write("bound/pyproject.toml", _bound_project(bound, self._indexes))
            argv += ["-r", "bound/pyproject.toml"]
        files = {
            "requirements": lines - bound,
            "constraints": {*pins, *self._kept},
            "overrides": {
                line for line in self._plan.overrides if _is_unbound(line, self._indexes)
            },
            "excludes": held_back | self._plan.excluded,
        }
        for name, content in files.items():
            if content or name == "requirements":
                self._sandbox.write(f"{name}.txt", "\n".join(sorted(content)).encode())
                argv += [f"--{name}", f"{name}.txt"]
        result = self._uv(*argv)
        if not result.ok and _OTHER_PYTHON.search(" ".join(result.stderr.split())):
            self._python_was_refused = True
        return result

    def _index_variables(self) -> dict[str, str]:
        """Return the variables that name the indexes to search. The caller's own come first."""
        indexes = list(dict.fromkeys(self._indexes.searched))
        if indexes == [Index()]:
            return {}
        addresses = []
        pages = []
        for index in indexes:
            if index.is_flat:
                pages.append(address_with_credentials(index))
            else:
                addresses.append(address_with_credentials(index))
        *first, default = addresses or pages
        variables = {
            "UV_INDEX": " ".join([*self._variables.get("UV_INDEX", "").split(), *first]),
            "UV_DEFAULT_INDEX": default,
            "UV_INDEX_URL": default,
            "UV_FIND_LINKS": ",".join(pages),
        }
        return {name: value for name, value in variables.items() if value}

    def _uv(self, *args: str) -> CommandResult:
        """Run uv. Raises SandboxError for a failure that the project cannot be blamed for."""
        result = self._run([self._sandbox.layout.uv, *args])
        if result.ok:
            return result
        unwrapped_errors = " ".join(result.stderr.split())
        if result.limit or _NETWORK_OR_DISK_ERROR.search(unwrapped_errors):
            raise SandboxError(
                "Dependencies could not be fetched. Check the network, the disk and your index "
                f"settings (PIP_INDEX_URL, HTTPS_PROXY, PIP_CERT).\n{_error_tail(result)}"
            )
        return result

    def _run(self, argv: list[str]) -> CommandResult:
        return self._sandbox.run(
            argv, timeout=_SECONDS, variables=self._variables | self._index_variables()
        )

    def _finish(self) -> str:
        """Add the path hook, drop uv's cache and compile the packages. Return Python's version."""
        description = self._run([self._python, "-I", "-c", _DESCRIBE_PYTHON]).stdout
        version, _, site = description.strip().partition(" ")
        write_path_hook(self._sandbox, site)
        self._compile_locales(site)
        # The links lead nowhere until a sandbox installs the project. They replace no file.
        for name in self._plan.scripts:
            self._run(
                ["ln", "-s", f"{CONFINED_ROOT}/own/site/bin/{name}", f"{self._env}/venv/bin/"]
            )
        self._run(["rm", "-rf", f"{self._env}/cache"])
        self._set_content_times(".py")  # Bytecode holds its source's time.
        # Later sandboxes cannot write here, and would compile each import anew.
        argv = [self._python, "-I", "-m", "compileall", "-qq", "-j0", "-x", r"/(mypyc?|tests)/"]
        self._run([*argv, site, f"{self._env}/build"])
        self._set_content_times("")
        return version

    def _set_content_times(self, suffix: str) -> None:
        """Give equal files equal times, so that environments can share them."""
        folders = [f"{self._env}/venv", f"{self._env}/build"]
        self._run([self._python, "-I", "-S", "-c", _SET_CONTENT_TIMES, suffix, *folders])

    def _compile_locales(self, site: str) -> None:
        """Compile the plan's locales for Python to find, if the system has their sources."""
        if not self._plan.locales:
            return
        folder = f"{self._env}/locales"
        self._run(["mkdir", "-p", folder])
        results = [
            self._run(
                ["localedef", "-i", name.partition(".")[0], "-f", "UTF-8", f"{folder}/{name}"]
            )
            for name in self._plan.locales
        ]
        if any(result.ok for result in results):  # The variable hides the system's own locales.
            self._sandbox.write(f"{site}/~locales.pth", _LOCALE_HOOK.format(folder=folder).encode())


def write_path_hook(sandbox: Sandbox, site: str) -> None:
    """Make the Python with this `site-packages` folder look for the project first."""
    sandbox.write(f"{site}/~proofmill.pth", _PATH_HOOK.format(site=site).encode())


def refuse_new_variables(plan: InstallPlan, base: InstallPlan | None) -> None:
    """Raise if a change's line has uv fill in one of the caller's variables, as in `${NAME}`.

    Those hold credentials, which the line could send to any server.
    """
    lines = _all_lines(plan)
    if base:
        lines -= _all_lines(base)
    for line in sorted(lines):
        for name in _VARIABLE.findall(line):
            if name in uv_variables():
                raise InstallError(f"A new requirement may not use the variable {name}: {line}")


def _all_lines(plan: InstallPlan) -> set[str]:
    lines = plan.needed | plan.wanted | plan.optional | plan.pins | plan.overrides | plan.build
    return lines | {index.url for index in plan.indexes.all}


def _require_reachable(indexes: Indexes) -> None:
    """Raise for a searched index on a disk. uv would find it empty, and go on to the next."""
    for index in [*indexes.first, indexes.default]:
        if index.url and not index.url.startswith(("http://", "https://")):
            raise InstallError(
                f"The index {clean_log(index.url)} cannot be reached from a sandbox, and its "
                "packages must not come from another. Serve it over HTTP."
            )


def _is_unbound(line: str, indexes: Indexes) -> bool:
    return name_of(line) not in indexes.bound


def _bound_project(lines: set[str], indexes: Indexes) -> bytes:
    """Return a pyproject.toml that requires each of these lines from its own index."""
    text = '[project]\nname = "proofmill-requirements"\nversion = "0"\n'
    text += f"dependencies = {_toml(sorted(lines))}\n[tool.uv.sources]\n"
    used: list[Index] = []
    for name in sorted(set(map(name_of, lines))):
        index = indexes.bound[name]
        if index not in used:
            used.append(index)
        text += f'{_toml(name)} = {{index = "bound-{used.index(index)}"}}\n'
    for number, index in enumerate(used):
        text += f'[[tool.uv.index]]\nname = "bound-{number}"\nexplicit = true\n'
        text += f"url = {_toml(address_with_credentials(index))}\n"
        if index.is_flat:
            text += 'format = "flat"\n'
    return text.encode(errors="replace")


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def _raise_if_failed(result: CommandResult) -> None:
    if not result.ok:
        raise InstallError(_error_tail(result))


def _error_tail(result: CommandResult) -> str:
    return clean_log(result.stderr)[-2000:]
