"""Pins an install plan to what uv.lock says, by asking uv."""

from contextlib import closing
from urllib.parse import quote, urlsplit

from proofmill.sandbox import cache
from proofmill.sandbox.env.python.declared_deps import name_of, parse_requirement, read_metadata
from proofmill.sandbox.env.python.install_plan import InstallPlan
from proofmill.sandbox.exec.protocol import Backend, SandboxOptions
from proofmill.sandbox.git.parse_project_files import read_toml, table
from proofmill.sandbox.git.project_folders import workspace_members
from proofmill.sandbox.git.tree import Tree

_UV_EXPORT_SECONDS = 60
_UV_EXPORT = (
    *("export", "--frozen", "--offline", "--no-config", "--no-cache", "--no-build"),
    *("--no-hashes", "--no-header", "--no-annotate", "--no-emit-local"),
    *("--all-packages", "--no-default-groups"),
)


def apply_uv_lock(backend: Backend, tree: Tree, plan: InstallPlan) -> None:
    """Replace a plan's pins by uv's own, which tell forks apart and hold the commits of git.

    Packages outside the plan's extras and groups keep the pins that they have. So do all, if uv
    refuses the lock file.
    """
    exported = [line for line in _uv_export(backend, tree, plan) if parse_requirement(line)]
    names = {name_of(line) for line in exported}
    plan.pins -= {pin for pin in plan.locked if name_of(pin) in names}
    plan.pins.update(exported)
    # Only a direct requirement can be bound to an index.
    direct = {name_of(line) for line in plan.needed | plan.wanted}
    indirect = plan.indexes.held_back() - direct
    plan.wanted.update(line for line in exported if name_of(line) in indirect)

    # uv takes a branch and its locked commit for two conflicting addresses.
    addresses = {}
    for pin in filter(None, map(parse_requirement, exported)):
        if pin.url:
            addresses[name_of(pin.name)] = pin.url
    lock = tree.text("uv.lock")
    for lines in (plan.needed, plan.wanted):
        for line in list(lines):
            requirement = parse_requirement(line)
            address = addresses.get(name_of(line))
            if requirement and requirement.url and address and _is_locked(requirement.url, lock):
                requirement.url = address
                lines.remove(line)
                lines.add(str(requirement))


def _is_locked(url: str, lock: str) -> bool:
    """Return whether the lock file was made from this address, and not from an earlier one."""
    try:
        address = urlsplit(url)
    except ValueError:
        return False
    path, _, revision = address.path.partition("@")
    if revision and f"={quote(revision, safe='')}#" not in lock:
        return False
    return f"{address.netloc}{path}".removesuffix(".git") in lock


def _uv_export(backend: Backend, tree: Tree, plan: InstallPlan) -> list[str]:
    """Run `uv export` offline, in a sandbox that holds no code of the repository."""
    manifests = [f"{folder}/pyproject.toml" for folder in workspace_members(tree)]
    inputs = tree.select(path for path in ("pyproject.toml", "uv.lock", *manifests) if path in tree)
    uv_groups = {
        "dev",
        *map(name_of, table(read_toml(tree, "pyproject.toml"), "dependency-groups")),
    }
    declared_extras = read_metadata(tree).extras
    options = [f"--extra={name}" for name in plan.choices.extras.value if name in declared_extras]
    options += [f"--group={name}" for name in plan.choices.groups.value if name in uv_groups]

    key = cache.key_of(backend.identity(), _UV_EXPORT, options, inputs.digest())
    lines: list[str] | None = cache.load_json("uv-export", key)
    if lines is not None:
        return lines
    with closing(backend.open(SandboxOptions())) as sandbox:
        sandbox.load(inputs)
        result = sandbox.run([sandbox.layout.uv, *_UV_EXPORT, *options], timeout=_UV_EXPORT_SECONDS)
    if not result.ok:
        return []
    lines = result.stdout.splitlines()
    cache.store_json("uv-export", key, lines)
    return lines
