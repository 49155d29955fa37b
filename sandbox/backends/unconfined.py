"""`--sandbox none`: temporary folders, limits and a clean set of variables, and no isolation."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from uv import find_uv_bin

from proofmill.sandbox import cache
from proofmill.sandbox.backends.local_base import LocalBackend, find_chromium
from proofmill.sandbox.cache_home import home
from proofmill.sandbox.exec.client import SandboxClient, process_channel, server_argv
from proofmill.sandbox.exec.protocol import (
    Layout,
    Sandbox,
    SandboxError,
    SandboxOptions,
    UnsupportedConfig,
)


class UnconfinedBackend(LocalBackend):
    """Runs the exec server as an ordinary child process."""

    name = "none"

    def prepare(self, say: Callable[[str], None]) -> None:
        super().prepare(say)
        if os.name != "posix":
            raise SandboxError("--sandbox none needs Linux or macOS. Use --sandbox docker.")

    def identity(self) -> str:
        # An environment holds its own path, so it does not work once the cache has another.
        return cache.key_of(super().identity(), str(home()))

    def prepare_service(self, name: str, image: str | None, say: Callable[[str], None]) -> None:
        raise UnsupportedConfig(
            f"The service {name} needs a loopback of its own, and under --sandbox none the tests "
            "would reach this machine's servers. Use --sandbox docker or bwrap."
        )

    def shares_host_network(self, options: SandboxOptions) -> bool:
        return True

    def _launch(self, options: SandboxOptions, *, installing: bool) -> Sandbox:
        root = Path(tempfile.mkdtemp(prefix="proofmill-")).resolve()
        chromium = find_chromium()
        env = self.environment_folder(options.environment or "none")
        layout = Layout(
            root=str(root),
            env=str(env),
            python=sys.executable,
            uv=find_uv_bin(),
            chromium=str(chromium) if chromium else None,
            system_path=f"{env}/node/bin:{os.environ.get('PATH', os.defpath)}",
            tmp=str(root / "tmp"),
        )
        remove_root = partial(shutil.rmtree, root, ignore_errors=True)
        channel = process_channel(server_argv(layout), after_exit=remove_root)
        return SandboxClient(channel, layout, options, temporary_root=True)
