"""All that a bubblewrap sandbox can see of the host: system programs, read-only, and no more."""

import os
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from uv import find_uv_bin

from proofmill.sandbox.backends.local import find_interpreters
from proofmill.sandbox.exec.protocol import SandboxOptions

UV = "/opt/proofmill/bin/uv"
LIBRARIES = "/opt/proofmill/lib"
_PLAYWRIGHT_MODULES = ("playwright", "greenlet", "pyee", "typing_extensions")
_TOP_LEVEL = ("bin", "sbin", "lib", "lib32", "lib64")
_SETTINGS = (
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


def _read_only(source: Path | str, target: Path | str | None = None) -> list[str]:
    place = Path(target or source)
    # bubblewrap would make the missing parents private to the user who starts it.
    parents = [part for parent in reversed(place.parents[:-1]) for part in ("--dir", str(parent))]
    return [*parents, "--ro-bind", str(source), str(place)] if Path(source).exists() else []


def system(options: SandboxOptions, chromium: Path | None) -> list[str]:
    argv = ["--proc", "/proc", "--dev", "/dev"]
    for folder in ("/sandbox", "/tmp", "/dev/shm"):
        argv += ["--perms", "1777", "--size", str(options.memory), "--tmpfs", folder]
    argv += ["--remount-ro", "/dev", *_read_only("/usr"), *_read_only(find_uv_bin(), UV)]
    for path in (Path("/", name) for name in _TOP_LEVEL):
        argv += (
            ["--symlink", str(path.readlink()), str(path)]
            if path.is_symlink()
            else _read_only(path)
        )
    for name in _SETTINGS:
        argv += _read_only(f"/etc/{name}")
    for python in find_interpreters().values():
        argv += _interpreter(Path(python))
    if options.network:
        argv += _read_only("/etc/resolv.conf") + _read_only("/etc/hosts")
    if options.browser:
        argv += _browser(chromium)
    return argv + _hide_ourselves(argv)


def _hide_ourselves(argv: list[str]) -> list[str]:
    """Installed for the whole system, proofmill would show its benchmarks' solutions."""
    own = Path(__file__).resolve().parents[2]
    binds = [argv[n + 1 : n + 3] for n, word in enumerate(argv) if word == "--ro-bind"]
    seen = {
        str(target / own.relative_to(source))
        for source, target in ((Path(source).resolve(), Path(target)) for source, target in binds)
        if own.is_relative_to(source)
    }
    return [word for place in sorted(seen) for word in ("--tmpfs", place, "--remount-ro", place)]


def _interpreter(python: Path) -> list[str]:
    if python.is_relative_to("/usr"):
        return []
    prefix = python.parent.parent
    parts = [python, prefix / "lib", prefix / "lib64", prefix / "include"]
    return [word for part in parts for word in _read_only(part)]


def _browser(chromium: Path | None) -> list[str]:
    argv = _read_only(chromium.parent) if chromium and not chromium.is_relative_to("/usr") else []
    for module in _PLAYWRIGHT_MODULES:
        if (spec := find_spec(module)) and spec.origin:
            path = Path(spec.origin)
            source = path.parent if spec.submodule_search_locations else path
            argv += _read_only(source, f"{LIBRARIES}/{source.name}")
    return argv


def generated(uid: int, network: bool, cleanup: ExitStack) -> tuple[list[str], list[int]]:
    """Arguments that put in a user and a host name, and the descriptors that they refer to."""
    contents = {
        "/etc/passwd": f"root:x:0:0::/:/bin/sh\nsandbox:x:{uid}:{uid}::/sandbox/home:/bin/sh\n",
        "/etc/group": f"root:x:0:\nsandbox:x:{uid}:\n",
    }
    if not network:
        contents["/etc/hosts"] = "127.0.0.1 localhost sandbox\n::1 localhost\n"
    argv, fds = [], []
    for path, text in contents.items():
        source, sink = os.pipe()
        cleanup.callback(os.close, source)
        os.write(sink, text.encode())
        os.close(sink)
        argv += ["--perms", "0644", "--file", str(source), path]
        fds.append(source)
    return argv, fds
