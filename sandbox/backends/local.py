"""What the two back ends that use this machine's own programs share."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

from proofmill.sandbox import cache as store
from proofmill.sandbox.backends.base import TrackingBackend
from proofmill.sandbox.backends.system import insist_on_host
from proofmill.sandbox.exec.protocol import (
    Sandbox,
    SandboxError,
    SandboxOptions,
    Sidecar,
    UnsupportedConfig,
)

_INSTALLED_PYTHONS = (".pyenv/versions/3*/bin", ".local/share/uv/python/cpython-3*/bin")
_PLAYWRIGHT_BROWSERS = ".cache/ms-playwright/chromium-*/chrome-linux*/chrome"


def own_python() -> Path:
    """The interpreter under proofmill's virtual environment."""
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


@cache
def find_interpreters() -> dict[str, str]:
    found = {f"{sys.version_info.major}.{sys.version_info.minor}": str(own_python())}
    folders = [Path(folder) for folder in os.get_exec_path() if Path(folder).name != "shims"]
    folders += [folder for pattern in _INSTALLED_PYTHONS for folder in Path.home().glob(pattern)]
    others: dict[int, str] = {}
    for folder in folders:
        for path in folder.glob("python3.*") if os.access(folder, os.R_OK | os.X_OK) else ():
            if (named := re.fullmatch(r"python3\.(\d+)", path.name)) and path.exists():
                others.setdefault(int(named[1]), str(path.resolve()))
    for minor in sorted(others):
        if minor >= 9:
            found.setdefault(f"3.{minor}", others[minor])
    return found


def find_chromium() -> Path | None:
    names = [os.environ.get("PROOFMILL_CHROMIUM")] if "PROOFMILL_CHROMIUM" in os.environ else []
    for name in names or ["chromium", "chromium-browser", "google-chrome"]:
        if path := shutil.which(name or ""):
            return Path(path).resolve()
    return None if names else max(Path.home().glob(_PLAYWRIGHT_BROWSERS), default=None)


def _copy(source: Path, target: Path) -> None:
    """`cp` is several times quicker than shutil, and can share blocks with the original."""
    done = subprocess.run(["cp", "-RPp", f"{source}/.", target], capture_output=True, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace")[-500:]
        raise SandboxError(f"An environment could not be copied. Is the disk full?\n{said}")


class LocalBackend(TrackingBackend):
    name: str

    def identity(self) -> str:
        return store.key_of(self.name, sys.version, str(own_python()))

    def interpreters(self) -> dict[str, str]:
        return find_interpreters()

    def environment_folder(self, key: str) -> Path:
        return store.folder("environments") / key

    def _done_marker(self, key: str) -> Path:
        return store.folder("environments") / f"{key}.done"

    def has_environment(self, key: str) -> bool:
        return self._done_marker(key).exists() and self.environment_folder(key).is_dir()

    def build_environment(
        self,
        key: str,
        install: Callable[[Sandbox], object],
        parent: str | None = None,
        limits: SandboxOptions | None = None,
    ) -> None:
        folder = self.environment_folder(key)
        self._done_marker(key).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            if parent:
                _copy(self.environment_folder(parent), folder)
            options = replace(limits or SandboxOptions(), environment=key, network=True)
            with closing(self.open(options, installing=True)) as sandbox:
                install(sandbox)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        self._done_marker(key).touch()

    def system_layer(self, packages: Sequence[str], say: Callable[[str], None]) -> None:
        insist_on_host(self.name, packages, say)

    def prepare_service(self, name: str, image: str | None, say: Callable[[str], None]) -> None:
        if image:
            raise UnsupportedConfig(
                f"The service {name} is the image {image}, which --sandbox {self.name} cannot run. "
                "Use --sandbox docker, or give the service a `start` command in place of `image`."
            )

    def start_image(
        self, network_of: Sandbox, image: str, args: Sequence[str], variables: Mapping[str, str]
    ) -> Sidecar:
        raise UnsupportedConfig(f"The image {image} needs --sandbox docker.")

    def shares_host_network(self, options: SandboxOptions) -> bool:
        return options.network
