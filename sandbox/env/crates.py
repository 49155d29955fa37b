"""Fetches the crates that a project's Rust extension needs, so that it can be built offline.

cargo runs with network in a sandbox that holds the manifests and no code, and builds nothing.
"""

import json
import re

from proofmill.sandbox.env.python.declared_deps import name_of
from proofmill.sandbox.env.python.install_plan import InstallPlan
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.package_registries import (
    clean_log,
    crates_mirror,
    is_outage,
    online_variables,
)
from proofmill.sandbox.exec.protocol import Layout, Sandbox, SandboxError
from proofmill.sandbox.git.read_toml_and_ini import read_toml, table
from proofmill.sandbox.git.tree import Tree

_SECONDS = 1800
_RUST_BUILD_TOOLS = {"maturin", "setuptools-rust"}
_CARGO_OUTAGE = re.compile(r"spurious network error|download of \S+ failed|failed to download")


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
    result = sandbox.run(argv, timeout=_SECONDS, variables=variables)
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
