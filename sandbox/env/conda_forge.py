"""Installs conda-forge's builds of Node and Rust, with the conda project's library py-rattler."""

import os
from collections.abc import Sequence

from proofmill.sandbox.exec.package_registries import clean_log, online_variables
from proofmill.sandbox.exec.protocol import CommandResult, Sandbox, SandboxError, UnsupportedConfig

_RATTLER = "py-rattler>=0.28,<0.31"
_SECONDS = 900
_INSTALL_SCRIPT = """\
import asyncio, os, sys
from rattler import VirtualPackage, install, solve

async def main(channel, wanted, folder, cache, *left_out):
    solving = solve([channel], [wanted], virtual_packages=VirtualPackage.detect())
    packages = await asyncio.wait_for(solving, 180)  # It has no time limit of its own.
    packages = [each for each in packages if not each.name.normalized.startswith(left_out)]
    await install(packages, folder, cache_dir=cache, show_progress=False)

status = 0
try:
    asyncio.run(main(*sys.argv[1:]))
except Exception as error:
    print(f"{type(error).__name__}: {error}", flush=True)
    status = 1
os._exit(status)  # Its worker threads can crash an interpreter that is shutting down.
"""
# Rust links with the system's compiler, as the project's C code does.
_C_TOOLCHAIN = ("gcc_", "binutils", "ld_impl", "sysroot", "kernel-headers", "libgcc-devel")
_C_LIBRARIES = ("libstdcxx-devel", "libsanitizer")


def install_node(sandbox: Sandbox, version: str) -> None:
    """Install Node in a sandbox of `Backend.build_environment`.

    Node is then on the PATH of every sandbox with this environment, or with one built on it.
    """
    result = _install(sandbox, f"nodejs {version}.*", f"{sandbox.layout.env}/node")
    _raise_if_failed(result, f"Node {version}", 'Set `node` to another, such as "22".')


def install_rust(sandbox: Sandbox, version: str | None) -> None:
    """Install rustc and cargo in a sandbox of `Backend.build_environment`. None is the newest."""
    folder = f"{sandbox.layout.env}/rust"
    version = version or "1"
    result = _install(sandbox, f"rust {version}.*", folder, (*_C_TOOLCHAIN, *_C_LIBRARIES))
    _raise_if_failed(result, f"Rust {version}", 'Set environment.rust to another, such as "1.85".')
    sandbox.run(["rm", "-rf", f"{folder}/share"], timeout=_SECONDS)


def _install(
    sandbox: Sandbox, wanted: str, folder: str, left_out: Sequence[str] = ()
) -> CommandResult:
    """Install a package in a folder, without the dependencies whose names start as `left_out`."""
    layout = sandbox.layout
    variables = online_variables(sandbox)
    rattler_folder = f"{layout.tmp}/rattler"
    argv = [layout.uv, "pip", "install", "--no-config", "--python", layout.python]
    argv += ["--target", rattler_folder, _RATTLER]
    result = sandbox.run(argv, timeout=_SECONDS, variables=variables)
    if not result.ok:
        return result

    sandbox.run(["rm", "-rf", folder], timeout=_SECONDS)  # The parent may hold another version.
    variables["PYTHONPATH"] = rattler_folder
    argv = [layout.python, "-c", _INSTALL_SCRIPT]
    argv += [_conda_channel(), wanted, folder, f"{layout.tmp}/conda", *left_out]
    return sandbox.run(argv, timeout=_SECONDS, variables=variables)


def _conda_channel() -> str:
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS", "").rstrip("/")
    if mirror:
        return f"{mirror}/conda-forge"
    return "conda-forge"


def _raise_if_failed(result: CommandResult, name: str, advice: str) -> None:
    if result.ok:
        return
    if "No candidates were found for" in result.output:
        raise UnsupportedConfig(f"conda-forge has no {name}. {advice}")
    raise SandboxError(
        f"{name} could not be fetched from conda-forge. Check the network, or name a "
        f"mirror in CONDA_CHANNEL_ALIAS.\n{clean_log(result.output)[-1000:]}"
    )
