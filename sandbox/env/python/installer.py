"""Installs a recipe's dependencies with uv. No file of the repository is in that sandbox."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from proofmill.sandbox.env.app_requirements import clean_log
from proofmill.sandbox.env.python.install_plan import InstallPlan
from proofmill.sandbox.env.python.requirements import name_of
from proofmill.sandbox.exec import package_registries
from proofmill.sandbox.exec.protocol import CommandResult, Sandbox, SandboxError, UnsupportedConfig

_SECONDS = 1800
_BROKEN_MACHINE = re.compile(
    r"error sending request|Request failed after|dns error|invalid peer certificate"
    r"|No space left on device|HTTP status server error|\(?40[137] (Unauthorized|Forbidden|Proxy)"
    r"|Failed to fetch: |Failed to download `\S+`\s+\S+ Failed to (fetch|extract)"
)
# Puts the project, which each sandbox installs for itself, ahead of its dependencies.
_PATH_HOOK = (
    "import os, site, sys; known = len(sys.path); "
    "site.addsitedir(os.environ.get('PROOFMILL_SITE', '/sandbox/own/site')); "
    "added = sys.path[known:]; del sys.path[known:]; "
    "place = sys.path.index({site!r}); sys.path[place:place] = added\n"
)


class InstallError(Exception):
    """The dependencies, as declared, cannot be installed."""


@dataclass
class Installed:
    versions: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    ignored_pins: bool = False


class Installer:
    def __init__(self, sandbox: Sandbox, install_plan: InstallPlan, preferred: set[str]) -> None:
        """`preferred` are pins to keep to if that is possible."""
        self._preferred = preferred
        self._sandbox = sandbox
        self._recipe = install_plan
        self._env = sandbox.layout.env
        self._python = f"{self._env}/venv/bin/python"
        self._variables = {
            **package_registries.uv_variables(),
            "UV_CACHE_DIR": f"{self._env}/cache",
            "UV_PYTHON_INSTALL_DIR": f"{self._env}/python",
            "UV_NO_CONFIG": "1",
            "UV_NO_PROGRESS": "1",
            "NO_COLOR": "1",
        }
        if certificates := package_registries.certificates():
            bundle = f"{sandbox.layout.own}/certificates.pem"
            sandbox.write(bundle, certificates)
            self._variables |= {"SSL_CERT_FILE": bundle, "GIT_SSL_CAINFO": bundle}

    def install(self, python: str) -> Installed:
        self._make_environment(python)
        installed = self._install_dependencies()
        if self._recipe.build:
            # Hatchling and others ask for `editables` only once they are running.
            tools = [*self._recipe.build, "editables", "wheel"]
            self._insist(self._pip(tools, (), "--target", f"{self._env}/build"))
        listing = self._uv("pip", "freeze", "--python", self._python).stdout
        installed.versions = {
            name_of(name): version for name, version in re.findall(r"(?m)^(\S+)==(\S+)", listing)
        }
        self._finish()
        return installed

    def _make_environment(self, python: str) -> None:
        argv = [self._sandbox.layout.uv, "venv", "--no-project", "--python", python]
        made = self._run([*argv, f"{self._env}/venv"])
        if not made.ok:
            raise UnsupportedConfig(
                f"Python {python} is not at hand, and uv could not fetch it. Install it and use "
                f"--sandbox bwrap, or set environment.python to another version.\n{_tail(made)}"
            )

    def _install_dependencies(self) -> Installed:
        install_plan = self._recipe
        everything = install_plan.needed | install_plan.wanted
        choices = [install_plan.pins | self._preferred] * bool(self._preferred) + [
            install_plan.pins
        ]
        if not everything or any(self._pip(everything, pins).ok for pins in choices):
            return Installed()
        pins = install_plan.pins
        if install_plan.needed and not self._pip(install_plan.needed, pins).ok:
            pins = set()
            self._insist(self._pip(install_plan.needed, pins))
        accepted = set(install_plan.needed)
        left_out = self._add_what_fits(sorted(install_plan.wanted), accepted, pins)
        return Installed(left_out=left_out, ignored_pins=pins != install_plan.pins)

    def _add_what_fits(self, lines: list[str], accepted: set[str], pins: set[str]) -> list[str]:
        """Halves the list until the lines that cannot be installed stand alone."""
        if not lines or self._pip(accepted.union(lines), pins).ok:
            accepted.update(lines)
            return []
        if len(lines) == 1:
            return [] if pins and self._pip(accepted.union(lines), ()).ok else lines
        middle = len(lines) // 2
        halves = (lines[:middle], lines[middle:])
        return [line for half in halves for line in self._add_what_fits(half, accepted, pins)]

    def _pip(self, lines: Iterable[str], pins: Iterable[str], *options: str) -> CommandResult:
        wanted = [*sorted(self._recipe.index_options), *sorted(lines)]
        self._sandbox.write("requirements.txt", "\n".join(wanted).encode())
        self._sandbox.write("pins.txt", "\n".join(sorted(pins)).encode())
        files = ("-r", "requirements.txt", "-c", "pins.txt")
        return self._uv("pip", "install", "--python", self._python, *files, *options)

    def _uv(self, *args: str) -> CommandResult:
        done = self._run([self._sandbox.layout.uv, *args])
        if not done.ok and (done.limit or _BROKEN_MACHINE.search(" ".join(done.stderr.split()))):
            raise SandboxError(
                "Dependencies could not be fetched. Check the network, the disk and your index "
                f"settings (PIP_INDEX_URL, HTTPS_PROXY, PIP_CERT).\n{_tail(done)}"
            )
        return done

    def _run(self, argv: list[str]) -> CommandResult:
        return self._sandbox.run(argv, timeout=_SECONDS, variables=self._variables)

    def _insist(self, done: CommandResult) -> None:
        if not done.ok:
            raise InstallError(_tail(done))

    def _finish(self) -> None:
        ask = "import sysconfig; print(sysconfig.get_path('purelib'))"
        site = self._run([self._python, "-I", "-c", ask]).stdout.strip()
        self._sandbox.write(f"{site}/~proofmill.pth", _PATH_HOOK.format(site=site).encode())
        self._run(["rm", "-rf", f"{self._env}/cache"])
        # Later sandboxes cannot write here, and would compile each import anew.
        skip = r"/(mypyc?|tests)/"
        compile_all = [self._python, "-I", "-m", "compileall", "-qq", "-j0", "-x", skip]
        self._run([*compile_all, site, f"{self._env}/build"])


def _tail(done: CommandResult) -> str:
    return clean_log(done.stderr)[-2000:]
