"""Installs Node and Rust, and fetches the crates that a project needs to be built offline.

Both are conda-forge's builds, installed with the conda project's library py-rattler. cargo runs
with network in a sandbox that holds the manifests and no code, and builds nothing.
"""

import json
import os
import re
from collections.abc import Sequence

from proofmill.sandbox.env.python.declared_deps import name_of
from proofmill.sandbox.env.python.install_plan import InstallPlan
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.protocol import (
    CommandResult,
    Layout,
    Sandbox,
    SandboxError,
    UnsupportedConfig,
)
from proofmill.sandbox.git.parse_project_files import read_toml, table
from proofmill.sandbox.git.tree import Tree
from proofmill.sandbox.package_registries import (
    clean_log,
    crates_mirror,
    is_outage,
    online_variables,
)

_RATTLER = "py-rattler>=0.28,<0.31"
_CONDA_SECONDS = 900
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

_CARGO_SECONDS = 1800
_RUST_BUILD_TOOLS = {"maturin", "setuptools-rust"}
_CARGO_OUTAGE = re.compile(r"spurious network error|download of \S+ failed|failed to download")


def install_node(sandbox: Sandbox, version: str) -> None:
    """Install Node in a sandbox of `Backend.build_environment`.

    Node is then on the PATH of every sandbox with this environment, or with one built on it.
    """
    result = _install_from_conda(sandbox, f"nodejs {version}.*", f"{sandbox.layout.env}/node")
    _raise_if_failed(result, f"Node {version}", 'Set `node` to another, such as "22".')


def install_rust(sandbox: Sandbox, version: str | None) -> None:
    """Install rustc and cargo in a sandbox of `Backend.build_environment`. None is the newest."""
    folder = f"{sandbox.layout.env}/rust"
    version = version or "1"
    result = _install_from_conda(
        sandbox, f"rust {version}.*", folder, (*_C_TOOLCHAIN, *_C_LIBRARIES)
    )
    _raise_if_failed(result, f"Rust {version}", 'Set environment.rust to another, such as "1.85".')
    sandbox.run(["rm", "-rf", f"{folder}/share"], timeout=_CONDA_SECONDS)


def _install_from_conda(
    sandbox: Sandbox, wanted: str, folder: str, left_out: Sequence[str] = ()
) -> CommandResult:
    """Install a package in a folder, without the dependencies whose names start as `left_out`."""
    layout = sandbox.layout
    variables = online_variables(sandbox)
    rattler_folder = f"{layout.tmp}/rattler"
    argv = [layout.uv, "pip", "install", "--no-config", "--python", layout.python]
    argv += ["--target", rattler_folder, _RATTLER]
    result = sandbox.run(argv, timeout=_CONDA_SECONDS, variables=variables)
    if not result.ok:
        return result

    # The parent may hold another version.
    sandbox.run(["rm", "-rf", folder], timeout=_CONDA_SECONDS)
    variables["PYTHONPATH"] = rattler_folder
    argv = [layout.python, "-c", _INSTALL_SCRIPT]
    argv += [_conda_channel(), wanted, folder, f"{layout.tmp}/conda", *left_out]
    return sandbox.run(argv, timeout=_CONDA_SECONDS, variables=variables)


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


def builds_with_rust(tree: Tree, plan: InstallPlan) -> bool:
    return bool(tree.named("Cargo.toml") and _RUST_BUILD_TOOLS & set(map(name_of, plan.build)))


def stated_rust_version(tree: Tree) -> str | None:
    """Return the version in rust-toolchain.toml, unless it names a channel such as "stable"."""
    channel = str(table(read_toml(tree, "rust-toolchain.toml"), "toolchain").get("channel"))
    if re.fullmatch(r"1\.\d+(\.\d+)?", channel):
        return channel
    return None


def cargo_files(tree: Tree) -> Tree:
    """Return the files that say which crates to fetch: none, if the project holds its own."""
    for path in (".cargo/config.toml", ".cargo/config"):
        sources = table(read_toml(tree, path), "source")
        if any("directory" in table(source) for source in sources.values()):
            return Tree()
    return tree.select(tree.named("Cargo.toml", "Cargo.lock"))


def cargo_variables(layout: Layout) -> dict[str, str]:
    """Return the variables under which cargo builds from what `fetch_crates` has stored."""
    return {
        "CARGO_HOME": f"{layout.env}/cargo",
        "CARGO_NET_OFFLINE": "true",
        "CARGO_TARGET_DIR": f"{layout.tmp}/cargo-target",
        "MATURIN_NO_INSTALL_RUST": "1",
    }


def fetch_crates(sandbox: Sandbox, tree: Tree) -> None:
    """Store the crates in a sandbox of `Backend.build_environment`, on a layer with Rust."""
    layout = sandbox.layout
    # cargo refuses a manifest whose targets are missing, so each source file is there, empty.
    empty_sources = {path: "" for path in tree if path.endswith(".rs")}
    sandbox.load(cargo_files(tree).overlay(empty_sources))
    variables = online_variables(sandbox)
    variables["PATH"] = f"{layout.env}/rust/bin:{layout.system_path}"
    variables["CARGO_HOME"] = f"{layout.tmp}/cargo"
    variables["CARGO_NET_RETRY"] = "2"
    if "SSL_CERT_FILE" in variables:
        variables["CARGO_HTTP_CAINFO"] = variables["SSL_CERT_FILE"]
    mirror = crates_mirror()
    if mirror:
        settings = 'source.crates-io.replace-with = "mirror"\n'
        settings += f"source.mirror.registry = {json.dumps(mirror)}\n"
        sandbox.write(f"{layout.tmp}/cargo/config.toml", settings.encode())

    first, *others = _manifests(tree)
    argv = ["cargo", "vendor", "--respect-source-config", f"--manifest-path={first}"]
    argv += [*(f"--sync={path}" for path in others), f"{layout.env}/crates"]
    result = sandbox.run(argv, timeout=_CARGO_SECONDS, variables=variables)
    log = clean_log(result.stderr)
    log = log[max(log.find("error: "), 0) :][-1000:]  # Each retry has a warning before it.
    if result.limit or is_outage(result) or (not result.ok and _CARGO_OUTAGE.search(result.stderr)):
        raise SandboxError(
            "The crates for the project's Rust build could not be fetched. Check the network, or "
            "name a mirror with source.crates-io.replace-with in ~/.cargo/config.toml. Or commit "
            "the crates to the base: run `cargo vendor`, put what it prints in .cargo/config.toml, "
            f"and add both with `git add --force`.\n{log}"
        )
    if not result.ok:
        raise InstallError(log)
    # It prints the settings that make cargo use the folder.
    sandbox.write(f"{layout.env}/cargo/config.toml", result.stdout.encode())


def _manifests(tree: Tree) -> list[str]:
    """Return the manifests nearest the top. Deeper ones are members, examples or test data."""
    manifests = sorted(tree.named("Cargo.toml"))
    depth = min(path.count("/") for path in manifests)
    return [path for path in manifests if path.count("/") == depth]
