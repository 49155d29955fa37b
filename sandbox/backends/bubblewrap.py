"""Sandboxes made of Linux namespaces, for machines that run no Docker engine.

Such a sandbox sees the host's system programs, read-only, and nothing else of the host.
"""

import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from weakref import WeakKeyDictionary

from uv import find_uv_bin

from proofmill.sandbox.backends.local_base import (
    LocalBackend,
    find_chromium,
    find_interpreters,
    own_python,
)
from proofmill.sandbox.exec.client import SandboxClient, process_channel, server_argv
from proofmill.sandbox.exec.protocol import (
    CONFINED_ROOT,
    Layout,
    Sandbox,
    SandboxError,
    SandboxOptions,
)

_CAP_SYS_ADMIN = 1 << 21
_NAMESPACES = ("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try")
_UV_INSIDE = "/opt/proofmill/bin/uv"
_LIBRARIES_INSIDE = "/opt/proofmill/lib"
_PLAYWRIGHT_MODULES = ("playwright", "greenlet", "pyee", "typing_extensions")
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/lib", "/lib32", "/lib64")
_VISIBLE_IN_ETC = (
    "alternatives",
    "ca-certificates",
    "chromium",
    "chromium.d",
    "fonts",
    "ld.so.cache",
    "mime.types",
    "os-release",
    "pki/ca-trust",
    "pki/tls/certs",
    "protocols",
    "services",
    "ssl/certs",
    "ssl/openssl.cnf",
)


class BubblewrapBackend(LocalBackend):
    """Runs the exec server under `bwrap`, as process 1."""

    name = "bwrap"

    def __init__(self) -> None:
        super().__init__()
        # For each sandbox with a shared loopback, the process that holds its network namespace.
        self._network_holders: WeakKeyDictionary[Sandbox, int] = WeakKeyDictionary()

    def prepare(self, say: Callable[[str], None]) -> None:
        super().prepare(say)
        if sys.platform != "linux":
            raise SandboxError("bubblewrap runs on Linux only. Use --sandbox docker.")
        _require_program("bwrap")
        _require_program("nsenter")
        try:
            self.open(SandboxOptions()).close()
        except SandboxError as error:
            raise SandboxError(
                f"bubblewrap cannot make a sandbox here. {error}\nAllow user namespaces (sysctl "
                "kernel.apparmor_restrict_unprivileged_userns=0 on Ubuntu), or use Docker."
            ) from None

    def _launch(self, options: SandboxOptions, *, installing: bool) -> Sandbox:
        uid = _choose_uid()
        chromium = find_chromium()
        layout = Layout(
            root=CONFINED_ROOT,
            env="/env",
            python=str(own_python()),
            uv=_UV_INSIDE,
            chromium=str(chromium) if chromium else None,
            system_path="/env/node/bin:/usr/local/bin:/usr/bin:/bin",
            libraries=_LIBRARIES_INSIDE,
        )
        with ExitStack() as until_closed, ExitStack() as until_started:
            holder = None
            if options.browser:
                holder = _start_network_holder(until_closed)
            elif options.network_of:
                holder = self._network_holders[options.network_of]

            argv = _bwrap_command(uid, holder, options.network)
            argv += _system_mounts(options, chromium)
            if options.environment:
                argv += self._environment_mount(options.environment, layout, uid, installing)
            file_options, fds = _generated_files(uid, options.network, until_started)
            argv += [*file_options, "--remount-ro", "/", "--chdir", "/", *server_argv(layout)]
            channel = process_channel(argv, after_exit=until_closed.pop_all().close, fds=fds)

        # Under real root the server drops to this id itself. Otherwise bwrap has mapped it.
        server_uid = uid if _is_real_root() else None
        sandbox = SandboxClient(channel, layout, options, uid=server_uid, limit_processes=True)
        if holder is not None:
            self._network_holders[sandbox] = holder
        return sandbox

    def _environment_mount(self, key: str, layout: Layout, uid: int, writable: bool) -> list[str]:
        folder = self.environment_folder(key)
        if not writable:
            return ["--ro-bind", str(folder), layout.env]
        if _is_real_root():
            _chown_tree(folder, uid)
        return ["--bind", str(folder), layout.env]


def _require_program(name: str) -> str:
    """Return a program's path, or raise a SandboxError that says how to install it."""
    path = shutil.which(name)
    if path is None:
        raise SandboxError(
            f"bubblewrap cannot be used: `{name}` was not found. "
            "Install it with `sudo apt-get install bubblewrap util-linux`."
        )
    return path


# Users and namespaces


@cache
def _is_real_root() -> bool:
    """Return whether this process is root with full privileges, outside any user namespace.

    Such a user would stay root to the kernel in a user namespace, so it changes its id instead.
    """
    status = Path("/proc/self/status").read_text()
    capabilities = int(status.partition("CapEff:")[2].split()[0], 16)
    owns_every_id = Path("/proc/self/uid_map").read_text().split() == ["0", "0", "4294967295"]
    return os.geteuid() == 0 and bool(capabilities & _CAP_SYS_ADMIN) and owns_every_id


def _choose_uid() -> int:
    if not _is_real_root():
        return 1000
    # An id of its own, so that sandboxes share no process limit and own no file of the host.
    return 1_000_000 + secrets.randbelow(1_000_000)


def _chown_tree(folder: Path, uid: int) -> None:
    os.chown(folder, uid, uid)
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            os.chown(Path(parent, name), uid, uid, follow_symlinks=False)


def _bwrap_command(uid: int, network_holder: int | None, has_network: bool) -> list[str]:
    """Return the start of the command: its namespaces, its user and its capabilities."""
    argv = []
    if network_holder is not None:
        argv += [_require_program("nsenter"), "--target", str(network_holder)]
        if not _is_real_root():
            argv += ["--user", "--preserve-credentials"]
        argv.append("--net")

    argv += [_require_program("bwrap"), *_NAMESPACES]
    argv += ["--as-pid-1", "--hostname", "sandbox", "--new-session"]
    if _is_real_root():
        argv += ["--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    else:
        argv += ["--unshare-user", "--uid", str(uid), "--gid", str(uid), "--cap-drop", "ALL"]
    if network_holder is None and not has_network:
        argv.append("--unshare-net")
    return argv


def _start_network_holder(cleanup: ExitStack) -> int:
    """Start a process that only holds a network namespace with a loopback, and return its id."""
    argv = [_require_program("bwrap")]
    if not _is_real_root():
        argv += ["--unshare-user", "--uid", "0", "--gid", "0"]
    argv += ["--unshare-net", "--dev-bind", "/", "/", "/bin/sh", "-c", "echo $$; read -r _"]
    process = subprocess.Popen(
        argv,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    cleanup.enter_context(process)
    assert process.stdout is not None
    first_line = process.stdout.readline().decode(errors="replace").strip()
    if not first_line.isdigit():
        raise SandboxError(f"bubblewrap cannot make a private network: {first_line}")
    return int(first_line)


# Mounts


def _system_mounts(options: SandboxOptions, chromium: Path | None) -> list[str]:
    """Return the options that mount the scratch folders, and all that is visible of the host."""
    argv = ["--proc", "/proc", "--dev", "/dev"]
    for folder in (CONFINED_ROOT, "/tmp", "/dev/shm"):
        argv += ["--perms", "1777", "--size", str(options.memory), "--tmpfs", folder]
    argv += ["--remount-ro", "/dev"]
    argv += _read_only("/usr")
    argv += _read_only(find_uv_bin(), _UV_INSIDE)
    for folder in _SYSTEM_FOLDERS:
        if Path(folder).is_symlink():
            argv += ["--symlink", str(Path(folder).readlink()), folder]
        else:
            argv += _read_only(folder)
    for name in _VISIBLE_IN_ETC:
        argv += _read_only(f"/etc/{name}")
    for python in find_interpreters().values():
        argv += _interpreter_mounts(Path(python))
    if options.network:
        argv += _read_only("/etc/resolv.conf")
        argv += _read_only("/etc/hosts")
    if options.browser:
        argv += _browser_mounts(chromium)
    return argv + _mounts_that_hide_proofmill(argv)


def _read_only(source: Path | str, target: Path | str | None = None) -> list[str]:
    """Return the options that mount a path read-only, if it exists."""
    if not Path(source).exists():
        return []
    destination = Path(target or source)
    argv = []
    # bubblewrap would make the missing parents private to the user who starts it.
    for parent in reversed(destination.parents[:-1]):
        argv += ["--dir", str(parent)]
    return [*argv, "--ro-bind", str(source), str(destination)]


def _interpreter_mounts(python: Path) -> list[str]:
    if python.is_relative_to("/usr"):
        return []
    prefix = python.parent.parent
    argv = []
    for path in (python, prefix / "lib", prefix / "lib64", prefix / "include"):
        argv += _read_only(path)
    return argv


def _browser_mounts(chromium: Path | None) -> list[str]:
    argv = []
    if chromium and not chromium.is_relative_to("/usr"):
        argv += _read_only(chromium.parent)
    for module in _PLAYWRIGHT_MODULES:
        spec = find_spec(module)
        if spec is None or not spec.origin:
            continue
        source = Path(spec.origin)
        if spec.submodule_search_locations:  # It is a package, and this is its __init__.py.
            source = source.parent
        argv += _read_only(source, f"{_LIBRARIES_INSIDE}/{source.name}")
    return argv


def _mounts_that_hide_proofmill(mount_options: list[str]) -> list[str]:
    """Return options that cover proofmill's own files, wherever these mounts would show them.

    Installed for the whole system, it would show the solutions of its benchmarks.
    """
    package = Path(__file__).resolve().parents[2]
    visible_at = set()
    for index, option in enumerate(mount_options):
        if option != "--ro-bind":
            continue
        source = Path(mount_options[index + 1]).resolve()
        target = Path(mount_options[index + 2])
        if package.is_relative_to(source):
            visible_at.add(str(target / package.relative_to(source)))
    argv = []
    for path in sorted(visible_at):
        argv += ["--tmpfs", path, "--remount-ro", path]
    return argv


def _generated_files(
    uid: int, has_network: bool, cleanup: ExitStack
) -> tuple[list[str], list[int]]:
    """Return options that define a user and a host name, and the descriptors that they read."""
    contents = {
        "/etc/passwd": f"root:x:0:0::/:/bin/sh\nsandbox:x:{uid}:{uid}::/sandbox/home:/bin/sh\n",
        "/etc/group": f"root:x:0:\nsandbox:x:{uid}:\n",
    }
    if not has_network:
        contents["/etc/hosts"] = "127.0.0.1 localhost sandbox\n::1 localhost\n"
        # DNS libraries refuse to start without one. There is no route to this example address.
        contents["/etc/resolv.conf"] = "nameserver 192.0.2.1\n"
    argv = []
    fds = []
    for path, text in contents.items():
        read_end, write_end = os.pipe()
        cleanup.callback(os.close, read_end)
        os.write(write_end, text.encode())
        os.close(write_end)
        argv += ["--perms", "0644", "--file", str(read_end), path]
        fds.append(read_end)
    return argv, fds
