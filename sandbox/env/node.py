"""Installs conda-forge's build of Node and npm, with the conda project's library py-rattler."""

import os

from proofmill.sandbox.env.app_requirements import clean_log
from proofmill.sandbox.exec.package_registries import online_variables
from proofmill.sandbox.exec.protocol import Sandbox, SandboxError, UnsupportedConfig

_RATTLER = "py-rattler>=0.28,<0.31"
_SECONDS = 900
_INSTALL = """\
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
    """For the `install` of `Backend.build_environment`.

    Node is then on the PATH of every sandbox with this environment, or one built on it.
    """
    layout, variables = sandbox.layout, online_variables(sandbox)
    folder, tools = f"{layout.env}/node", f"{layout.tmp}/rattler"
    fetch = [layout.uv, "pip", "install", "--no-config", "--python", layout.python]
    done = sandbox.run([*fetch, "--target", tools, _RATTLER], timeout=_SECONDS, variables=variables)
    if done.ok:
        sandbox.run(["rm", "-rf", folder], timeout=_SECONDS)
        mirror = os.environ.get("CONDA_CHANNEL_ALIAS", "").rstrip("/")
        channel = f"{mirror}/conda-forge" if mirror else "conda-forge"
        argv = [layout.python, "-c", _INSTALL, channel, version, folder, f"{layout.tmp}/conda"]
        done = sandbox.run(argv, timeout=_SECONDS, variables=variables | {"PYTHONPATH": tools})
    if "No candidates were found for nodejs" in done.output:
        raise UnsupportedConfig(
            f'conda-forge has no Node {version}. Set `node` to another, such as "22".'
        )
    if not done.ok:
        raise SandboxError(
            f"Node {version} could not be fetched from conda-forge. Check the network, or name a "
            f"mirror in CONDA_CHANNEL_ALIAS.\n{clean_log(done.output)[-1000:]}"
        )
