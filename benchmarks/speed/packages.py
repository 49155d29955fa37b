"""Real packages, as source releases that are fetched when this runs, each with a plain venv.

They were named before any was measured. The plain venv has the Python of proofmill's image, where
the machine has it, and the package is installed in it as its own developers would do.
"""

import ast
import shutil
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

from measuring import commit_all, must, seconds

_UV = Path(sys.executable).with_name("uv")
_DEBIAN_PYTHON = "/usr/bin/python3.11"
_NO_NETWORK = ("unshare", "--map-root-user", "--net")
# Some tests serve on the loopback, which is down in a new namespace.
_LOOPBACK_UP = "ip link set lo up"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    module: str
    function: str
    """The one in `module` that gets a new line."""
    test_dependencies: tuple[str, ...] = ()
    pytest: str = "pytest -q"
    with_coverage: str = ""
    """The project's own test command, if that measures coverage. proofmill then does so too."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


_ALL = (
    Package("h11", "0.16.0", "h11/_util.py", "bytesify"),
    Package(
        "itsdangerous", "2.2.0", "src/itsdangerous/encoding.py", "base64_decode", ("freezegun",)
    ),
    Package(
        "humanize",
        "4.12.3",
        "src/humanize/filesize.py",
        "naturalsize",
        ("freezegun", "pytest-cov"),
        with_coverage="pytest -q --cov humanize --cov tests",
    ),
    Package("marshmallow", "4.4.0", "src/marshmallow/utils.py", "get_value", ("simplejson",)),
    Package(
        "python-dateutil",
        "2.9.0.post0",
        "src/dateutil/easter.py",
        "easter",
        ("attrs", "freezegun", "hypothesis", "pytest-cov"),
        # Today's pytest refuses one of its files, and would otherwise run no test.
        pytest="pytest -q --continue-on-collection-errors",
        with_coverage=(
            "pytest -q --continue-on-collection-errors tests docs "
            "--cov-config=tox.ini --cov=dateutil"
        ),
    ),
    Package(
        "more-itertools",
        "10.7.0",
        "more_itertools/more.py",
        "chunked",
        ("coverage",),
        with_coverage=(
            "coverage run '--include=more_itertools/*.py' -m unittest 2>&1; "
            "coverage report --show-missing --fail-under=99"
        ),
    ),
    Package("packaging", "25.0", "src/packaging/utils.py", "canonicalize_name", ("pretend",)),
)
PACKAGES = {package.name: package for package in _ALL}


@dataclass(frozen=True)
class Prepared:
    package: Package
    repo: Path
    """For proofmill. Its branch is main."""
    plain_repo: Path
    """A copy for the plain tools, with their caches."""
    venv: Path

    def plain_output(self, command: str) -> str:
        """Run a shell command in the plain copy, with no network, whatever its exit status."""
        script = f'{_LOOPBACK_UP}; export PATH="$0/bin:$PATH"; {command}; true'
        return must(*_NO_NETWORK, "sh", "-c", script, self.venv, cwd=self.plain_repo)

    def plain(self, command: str) -> float:
        """Return the seconds that such a command takes."""
        return seconds(lambda: self.plain_output(command))

    def add_line(self, number: int) -> None:
        """Give the function one more line than the release has, in both copies."""
        original = must("git", "show", f"HEAD:{self.package.module}", cwd=self.repo)
        (function,) = (
            node
            for node in ast.parse(original).body
            if isinstance(node, ast.FunctionDef) and node.name == self.package.function
        )
        lines = original.splitlines(keepends=True)
        lines.insert(function.body[-1].lineno - 1, f"    _ = {number}\n")
        for repo in (self.repo, self.plain_repo):
            (repo / self.package.module).write_text("".join(lines))


def unpack(package: Package, folder: Path) -> Path:
    """Return a new repository, whose one commit is the source release."""
    download = (sys.executable, "-m", "pip", "download", "--no-deps", "-d", folder)
    must(*download, f"--no-binary={package.name}", f"{package.name}=={package.version}")
    with tarfile.open(next(folder.glob("*.tar.gz"))) as packed:
        packed.extractall(folder / "source", filter="data")
    (repo,) = (folder / "source").iterdir()
    commit_all(repo)
    return repo


def prepare(package: Package, folder: Path) -> Prepared:
    folder = folder / package.name
    repo = unpack(package, folder)
    plain_repo = shutil.copytree(repo, folder / "plain")
    venv = folder / "venv"
    python = _DEBIAN_PYTHON if Path(_DEBIAN_PYTHON).exists() else sys.executable
    uv = ("env", "UV_SYSTEM_CERTS=1", f"SETUPTOOLS_SCM_PRETEND_VERSION={package.version}", _UV)
    must(*uv, "venv", "--python", python, venv)
    tools = ("pytest", "mypy", "ruff", *package.test_dependencies)
    must(*uv, "pip", "install", "--python", venv, "--editable", ".", *tools, cwd=plain_repo)
    return Prepared(package, repo, plain_repo, venv)
