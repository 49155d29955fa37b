"""Installs a plan's dependencies with uv, in a sandbox that holds no file of the repository."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from proofmill.sandbox.env.python.declared_deps import name_of
from proofmill.sandbox.env.python.install_plan import InstallPlan
from proofmill.sandbox.exec.package_registries import certificates, clean_log, uv_variables
from proofmill.sandbox.exec.protocol import CommandResult, Sandbox, SandboxError, UnsupportedConfig

logger = logging.getLogger(__name__)

_SECONDS = 1800
_NETWORK_OR_DISK_ERROR = re.compile(
    r"error sending request|Request failed after|dns error|invalid peer certificate"
    r"|No space left on device|HTTP status server error|\(?40[137] (Unauthorized|Forbidden|Proxy)"
    r"|Failed to fetch: |Failed to download `\S+`\s+\S+ Failed to (fetch|extract)"
)
# A .pth file that puts the project, which each sandbox installs itself, ahead of its dependencies.
_PATH_HOOK = (
    "import os, site, sys; known = len(sys.path); "
    "site.addsitedir(os.environ.get('PROOFMILL_SITE', '/sandbox/own/site')); "
    "added = sys.path[known:]; del sys.path[known:]; "
    "place = sys.path.index({site!r}); sys.path[place:place] = added\n"
)
_PRINT_SITE_PACKAGES = "import sysconfig; print(sysconfig.get_path('purelib'))"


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


class Installer:
    """Fills the environment folder of one sandbox of `Backend.build_environment`."""

    def __init__(self, sandbox: Sandbox, plan: InstallPlan, preferred_pins: set[str]) -> None:
        """`preferred_pins` are kept to if that is possible, and otherwise dropped in silence."""
        self._sandbox = sandbox
        self._plan = plan
        self._preferred_pins = preferred_pins
        self._env = sandbox.layout.env
        self._python = f"{self._env}/venv/bin/python"
        self._variables = {
            **uv_variables(),
            "UV_CACHE_DIR": f"{self._env}/cache",
            "UV_PYTHON_INSTALL_DIR": f"{self._env}/python",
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
        self._create_venv(python)
        installed = self._install_dependencies()
        if self._plan.build:
            # Hatchling and others ask for `editables` only once they are running.
            tools = [*self._plan.build, "editables", "wheel"]
            _raise_if_failed(self._pip_install(tools, (), "--target", f"{self._env}/build"))
        frozen = self._uv("pip", "freeze", "--python", self._python).stdout
        for name, version in re.findall(r"(?m)^(\S+)==(\S+)", frozen):
            installed.versions[name_of(name)] = version
        self._finish()
        return installed

    def _create_venv(self, python: str) -> None:
        uv = self._sandbox.layout.uv
        result = self._run([uv, "venv", "--no-project", "--python", python, f"{self._env}/venv"])
        if not result.ok:
            raise UnsupportedConfig(
                f"Python {python} is not installed, and uv could not fetch it. Install it and use "
                "--sandbox bwrap, or set environment.python to another version.\n"
                + _error_tail(result)
            )

    def _install_dependencies(self) -> InstalledPackages:
        """Install everything at once if possible, and otherwise as much as fits."""
        plan = self._plan
        everything = plan.needed | plan.wanted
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
        left_out = self._install_what_fits(sorted(plan.wanted), set(plan.needed), pins)
        return InstalledPackages(left_out=left_out, ignored_pins=pins != plan.pins)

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
        requirements = [*sorted(self._plan.index_options), *sorted(lines)]
        self._sandbox.write("requirements.txt", "\n".join(requirements).encode())
        self._sandbox.write("pins.txt", "\n".join(sorted(pins)).encode())
        files = ("-r", "requirements.txt", "-c", "pins.txt")
        return self._uv("pip", "install", "--python", self._python, *files, *options)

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
        return self._sandbox.run(argv, timeout=_SECONDS, variables=self._variables)

    def _finish(self) -> None:
        """Add the path hook, drop uv's cache and compile the packages."""
        site = self._run([self._python, "-I", "-c", _PRINT_SITE_PACKAGES]).stdout.strip()
        self._sandbox.write(f"{site}/~proofmill.pth", _PATH_HOOK.format(site=site).encode())
        self._run(["rm", "-rf", f"{self._env}/cache"])
        # Later sandboxes cannot write here, and would compile each import anew.
        argv = [self._python, "-I", "-m", "compileall", "-qq", "-j0", "-x", r"/(mypyc?|tests)/"]
        self._run([*argv, site, f"{self._env}/build"])


def _raise_if_failed(result: CommandResult) -> None:
    if not result.ok:
        raise InstallError(_error_tail(result))


def _error_tail(result: CommandResult) -> str:
    return clean_log(result.stderr)[-2000:]
