"""The base class of the back ends that use this machine's own programs, and finds those programs.

Their environments are folders in the cache.
"""

import functools
import json
import os
import re
import shutil
import stat
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from proofmill.sandbox import cache
from proofmill.sandbox.backends.base import TrackingBackend
from proofmill.sandbox.cache_cap import discard_folder, share_files
from proofmill.sandbox.exec.protocol import (
    OLDEST_PYTHON_MINOR,
    Sandbox,
    SandboxError,
    SandboxOptions,
    Sidecar,
    UnsupportedConfig,
)

_ENVIRONMENTS = "environments"
_CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome")
# Globs under the user's home folder.
_MANAGED_PYTHONS = (".pyenv/versions/3*/bin", ".local/share/uv/python/cpython-3*/bin")
_PLAYWRIGHT_BROWSERS = ".cache/ms-playwright/chromium-*/chrome-linux*/chrome"


def own_python() -> Path:
    """Return the interpreter that proofmill's virtual environment is built on."""
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


@functools.cache
def find_interpreters() -> dict[str, str]:
    """Return this machine's Pythons by version: our own first, and then the oldest first."""
    # pyenv's shims are scripts, which would not work in a sandbox.
    folders = [Path(folder) for folder in os.get_exec_path() if Path(folder).name != "shims"]
    for pattern in _MANAGED_PYTHONS:
        folders += Path.home().glob(pattern)

    by_minor: dict[int, str] = {}
    for folder in folders:
        if not os.access(folder, os.R_OK | os.X_OK):
            continue
        for path in folder.glob("python3.*"):
            match = re.fullmatch(r"python3\.(\d+)", path.name)
            if match and path.exists():
                by_minor.setdefault(int(match[1]), str(path.resolve()))

    interpreters = {f"{sys.version_info.major}.{sys.version_info.minor}": str(own_python())}
    for minor in sorted(by_minor):
        if minor >= OLDEST_PYTHON_MINOR:
            interpreters.setdefault(f"3.{minor}", by_minor[minor])
    return interpreters


def find_chromium() -> Path | None:
    """Return the browser in PROOFMILL_CHROMIUM if that is set, else one on PATH or Playwright's."""
    if "PROOFMILL_CHROMIUM" in os.environ:
        return _which(os.environ["PROOFMILL_CHROMIUM"])
    for name in _CHROMIUM_NAMES:
        path = _which(name)
        if path and not _is_snap(path):
            return path
    return max(Path.home().glob(_PLAYWRIGHT_BROWSERS), default=None)


def _is_snap(program: Path) -> bool:
    """Return whether a program is a snap, or the script that Ubuntu's package has for one.

    A snap sets up a sandbox of its own, and cannot do that in ours.
    """
    if program.name == "snap":  # Each link in /snap/bin leads to it.
        return True
    with suppress(OSError), program.open("rb") as stream:
        start = stream.read(4096)
        return start.startswith(b"#!") and b"/snap/bin/" in start
    return False


def _which(name: str) -> Path | None:
    path = shutil.which(name)
    if path is None:
        return None
    return Path(path).resolve()


class LocalBackend(TrackingBackend):
    """Implements the part of `Backend` that bubblewrap and `--sandbox none` have in common."""

    installs_browser = False

    def __init__(self) -> None:
        super().__init__()
        self._intact_environments: set[Path] = set()
        self._prepared_with: dict[str, str] = {}

    def prepare(self, say: Callable[[str], None]) -> None:
        # It may have been opened long before its use.
        self._intact_environments.clear()
        find_interpreters.cache_clear()
        if self._prepared_with != find_interpreters():
            self.prestart([])  # Those sandboxes have the Pythons of that time.
            self._prepared_with = find_interpreters()

    def identity(self) -> str:
        return cache.key_of(self.name, sys.version, str(own_python()))

    def interpreters(self) -> dict[str, str]:
        return find_interpreters()

    def environment_folder(self, key: str) -> Path:
        return cache.folder(_ENVIRONMENTS) / key

    def has_environment(self, key: str) -> bool:
        """Return whether an environment was built to its end, and still has the files it had."""
        folder = self.environment_folder(key)
        if not folder.is_dir():
            return False
        if folder not in self._intact_environments:
            listing = cache.load_bytes(_ENVIRONMENTS, f"{key}.done")
            if listing is None or not _is_intact(folder, json.loads(listing)):
                return False
            self._intact_environments.add(folder)
        return True

    def build_environment(
        self,
        key: str,
        install: Callable[[Sandbox], object],
        parent: str | None = None,
        limits: SandboxOptions | None = None,
    ) -> None:
        folder = self.environment_folder(key)
        self._intact_environments.discard(folder)
        folder.with_name(f"{key}.done").unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            if parent:
                _copy_environment(self.environment_folder(parent), folder)
            options = replace(limits or SandboxOptions(), environment=key, network=True)
            with closing(self._start(options, installing=True)) as sandbox:
                install(sandbox)
            share_files(folder, self.name)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        cache.store_bytes(_ENVIRONMENTS, f"{key}.done", json.dumps(_list_files(folder)).encode())

    def remove_environment(self, key: str) -> bool:
        folder = self.environment_folder(key)
        self._intact_environments.discard(folder)
        folder.with_name(f"{key}.done").unlink(missing_ok=True)
        discard_folder(folder)
        return True

    def system_layer(self, packages: Sequence[str], say: Callable[[str], None]) -> None:
        """Install nothing, and only check that this machine has the packages."""
        dpkg_query = shutil.which("dpkg-query")
        if dpkg_query is None:
            say(f"This is not a Debian system, so {', '.join(packages)} must be installed already.")
            return
        installed = _installed_debian_packages(dpkg_query)
        missing = " ".join(name for name in packages if name not in installed)
        if missing:
            raise UnsupportedConfig(
                f"--sandbox {self.name} uses this machine's programs, and these system_packages "
                f"are not installed: {missing}. Run `sudo apt-get install {missing}`, or use "
                "--sandbox docker."
            )

    def find_image(self, image: str, say: Callable[[str], None], *, pull: bool) -> str | None:
        return None

    def image_layer(self, image: str, say: Callable[[str], None]) -> str:
        raise UnsupportedConfig(f"The image {image} needs --sandbox docker.")

    def prepare_service(self, name: str, image: str | None, say: Callable[[str], None]) -> None:
        if image:
            raise UnsupportedConfig(
                f"The service {name} is the image {image}, which --sandbox {self.name} cannot run. "
                "Use --sandbox docker, or give the service a `start` command in place of `image`."
            )

    def start_sidecar(
        self, network_of: Sandbox, image: str, args: Sequence[str], variables: Mapping[str, str]
    ) -> Sidecar:
        raise UnsupportedConfig(f"The image {image} needs --sandbox docker.")

    def shares_host_network(self, options: SandboxOptions) -> bool:
        return options.network


def _list_files(folder: Path) -> dict[str, list[int]]:
    """Return the size and the time of each file below a folder, by its relative path."""
    listing = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            path = f"{parent}/{name}"
            listing[path.removeprefix(f"{folder}/")] = _size_and_time(path)
    return listing


def _size_and_time(path: str) -> list[int]:
    """Return what shows a write to a file, in whole seconds, since archives keep no more."""
    try:
        status = os.lstat(path)
    except OSError:
        return []
    if stat.S_ISLNK(status.st_mode):  # Not every way of copying keeps a link's time.
        return [status.st_size]
    return [status.st_size, int(status.st_mtime)]


def _is_intact(folder: Path, listing: dict[str, list[int]]) -> bool:
    return all(_size_and_time(f"{folder}/{path}") == known for path, known in listing.items())


def _copy_environment(source: Path, target: Path) -> None:
    # `cp` is several times quicker than shutil, and can share blocks with the original.
    result = subprocess.run(["cp", "-RPp", f"{source}/.", target], capture_output=True, check=False)
    if result.returncode:
        errors = result.stderr.decode(errors="replace")[-500:]
        raise SandboxError(f"An environment could not be copied. Is the disk full?\n{errors}")


def _installed_debian_packages(dpkg_query: str) -> set[str]:
    """Return the names of the installed packages, and of the virtual ones that they provide."""
    argv = [dpkg_query, "--show", "--showformat", "${db:Status-Status} ${Package} ${Provides}\n"]
    listing = subprocess.run(argv, capture_output=True, text=True, check=False).stdout
    installed = set()
    for row in listing.splitlines():
        status, *names = re.split("[ ,]", row)
        if status == "installed":
            installed.update(names)
    return installed
