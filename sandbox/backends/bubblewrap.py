"""Sandboxes made of Linux namespaces, for machines that run no Docker engine."""

import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from weakref import WeakKeyDictionary

from proofmill.sandbox.backends import mounts
from proofmill.sandbox.backends.local import LocalBackend, find_chromium, own_python
from proofmill.sandbox.exec.client import SandboxClient, process_channel, resident_argv
from proofmill.sandbox.exec.protocol import (
    CONFINED_ROOT,
    Layout,
    Sandbox,
    SandboxError,
    SandboxOptions,
)

_CAP_SYS_ADMIN = 1 << 21
_NAMESPACES = ("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try")
_INSTALL = "Install it with `sudo apt-get install bubblewrap util-linux`."


@cache
def _is_privileged() -> bool:
    """Root in a user namespace would stay root to the kernel, so real root drops its id instead."""
    status = Path("/proc/self/status").read_text()
    capabilities = int(status.partition("CapEff:")[2].split()[0], 16)
    owns_every_id = Path("/proc/self/uid_map").read_text().split() == ["0", "0", "4294967295"]
    return os.geteuid() == 0 and bool(capabilities & _CAP_SYS_ADMIN) and owns_every_id


def _program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise SandboxError(f"bubblewrap cannot be used: `{name}` was not found. {_INSTALL}")


class BubblewrapBackend(LocalBackend):
    name = "bwrap"

    def __init__(self) -> None:
        super().__init__()
        self._networks: WeakKeyDictionary[Sandbox, int] = WeakKeyDictionary()

    def prepare(self, say: Callable[[str], None]) -> None:
        if sys.platform != "linux":
            raise SandboxError("bubblewrap runs on Linux only. Use --sandbox docker.")
        _program("bwrap")
        _program("nsenter")
        try:
            with closing(self.open(SandboxOptions())):
                pass
        except SandboxError as error:
            raise SandboxError(
                f"bubblewrap cannot make a sandbox here. {error}\nAllow user namespaces (sysctl "
                "kernel.apparmor_restrict_unprivileged_userns=0 on Ubuntu), or use Docker."
            ) from None

    def _launch(self, options: SandboxOptions, *, installing: bool) -> Sandbox:
        privileged = _is_privileged()
        # An id of its own, so that sandboxes share no process limit and own no file of the host.
        uid = 1_000_000 + secrets.randbelow(1_000_000) if privileged else 1000
        chromium = find_chromium()
        layout = Layout(
            root=CONFINED_ROOT,
            env="/env",
            python=str(own_python()),
            uv=mounts.UV,
            chromium=str(chromium) if chromium else None,
            system_path="/env/node/bin:/usr/local/bin:/usr/bin:/bin",
            libraries=mounts.LIBRARIES,
        )
        with ExitStack() as cleanup, ExitStack() as until_started:
            network = self._networks[options.network_of] if options.network_of else None
            if options.browser:
                network = _hold_network(cleanup)
            argv = [*_enter(network), _program("bwrap"), *_NAMESPACES, "--as-pid-1"]
            argv += ["--hostname", "sandbox", "--new-session", *_user(uid)]
            if network is None and not options.network:
                argv.append("--unshare-net")
            argv += mounts.system(options, chromium)
            files, fds = mounts.generated(uid, options.network, until_started)
            if options.environment:
                folder = self.environment_folder(options.environment)
                if installing and privileged:
                    _hand_over(folder, uid)
                argv += ["--bind" if installing else "--ro-bind", str(folder), layout.env]
            argv += [*files, "--remount-ro", "/", "--chdir", "/", *resident_argv(layout)]
            channel = process_channel(argv, cleanup.pop_all().close, fds)
        sandbox = SandboxClient(
            channel, layout, options, uid=uid if privileged else None, limit_processes=True
        )
        if network:
            self._networks[sandbox] = network
        return sandbox


def _hand_over(folder: Path, uid: int) -> None:
    os.chown(folder, uid, uid)
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            os.chown(Path(parent, name), uid, uid, follow_symlinks=False)


def _user(uid: int) -> list[str]:
    if _is_privileged():
        return ["--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    return ["--unshare-user", "--uid", str(uid), "--gid", str(uid), "--cap-drop", "ALL"]


def _hold_network(cleanup: ExitStack) -> int:
    """Start a process that only holds a network with a loopback, and return its id."""
    user = [] if _is_privileged() else ["--unshare-user", "--uid", "0", "--gid", "0"]
    argv = [_program("bwrap"), *user, "--unshare-net", "--dev-bind", "/", "/"]
    argv += ["/bin/sh", "-c", "echo $$; read -r _"]
    pipe = subprocess.PIPE
    holder = cleanup.enter_context(
        subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, start_new_session=True
        )
    )
    said = holder.stdout.readline().decode(errors="replace").strip() if holder.stdout else ""
    if not said.isdigit():
        raise SandboxError(f"bubblewrap cannot make a private network: {said}")
    return int(said)


def _enter(network: int | None) -> list[str]:
    if network is None:
        return []
    user = [] if _is_privileged() else ["--user", "--preserve-credentials"]
    return [_program("nsenter"), "--target", str(network), *user, "--net"]
