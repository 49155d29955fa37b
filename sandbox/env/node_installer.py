"""Installs conda-forge's build of Node and npm, with the conda project's library py-rattler."""

import os

from proofmill.sandbox.exec.package_registries import clean_log, online_variables
from proofmill.sandbox.exec.protocol import CommandResult, Sandbox, SandboxError, UnsupportedConfig

_RATTLER = "py-rattler>=0.28,<0.31"
_SECONDS = 900
_INSTALL_SCRIPT = """\
import asyncio, os, sys
from rattler import VirtualPackage, install, solve

async def main(channel, version, folder, cache):
    wanted = [f"nodejs {version}.*"]
    packages = await solve([channel], wanted, virtual_packages=VirtualPackage.detect())
    await install(packages, folder, cache_dir=cache, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # Its worker threads can crash an interpreter that is shutting down.
"""


def install_node(sandbox: Sandbox, version: str) -> None:
    """Install Node in a sandbox of `Backend.build_environment`.

    Node is then on the PATH of every sandbox with this environment, or with one built on it.
    """
    layout = sandbox.layout
    variables = online_variables(sandbox)
    rattler_folder = f"{layout.tmp}/rattler"
    argv = [layout.uv, "pip", "install", "--no-config", "--python", layout.python]
    argv += ["--target", rattler_folder, _RATTLER]
    _raise_if_failed(sandbox.run(argv, timeout=_SECONDS, variables=variables), version)

    node_folder = f"{layout.env}/node"
    sandbox.run(["rm", "-rf", node_folder], timeout=_SECONDS)  # The parent may hold another Node.
    variables["PYTHONPATH"] = rattler_folder
    argv = [layout.python, "-c", _INSTALL_SCRIPT]
    argv += [_conda_channel(), version, node_folder, f"{layout.tmp}/conda"]
    _raise_if_failed(sandbox.run(argv, timeout=_SECONDS, variables=variables), version)


def _conda_channel() -> str:
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS", "").rstrip("/")
    if mirror:
        return f"{mirror}/conda-forge"
    return "conda-forge"


def _raise_if_failed(result: CommandResult, version: str) -> None:
    if result.ok:
        return
    if "No candidates were found for nodejs" in result.output:
        raise UnsupportedConfig(
            f'conda-forge has no Node {version}. Set `node` to another, such as "22".'
        )
    raise SandboxError(
        f"Node {version} could not be fetched from conda-forge. Check the network, or name a "
        f"mirror in CONDA_CHANNEL_ALIAS.\n{clean_log(result.output)[-1000:]}"
    )
