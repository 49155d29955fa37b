"""The distributions that an environment holds: what each provides, and what it requires."""

from collections.abc import Iterable, Mapping

from packaging.utils import canonicalize_name
from pydantic import BaseModel, TypeAdapter, ValidationError

from proofmill.sandbox.env.python.declared_deps import parse_requirement
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import Sandbox, SandboxError


class Distribution(BaseModel):
    """One installed distribution."""

    paths: list[str]
    """Its files and folders directly in site-packages."""
    modules: list[str]
    """The top-level names by which it is imported."""
    requires: list[str]


_BY_NAME = TypeAdapter(dict[str, Distribution])


def read_distributions(sandbox: Sandbox) -> dict[str, Distribution]:
    """Return the distributions of the sandbox's environment by normalised name. None is run."""
    layout = sandbox.layout
    source = inside_source("proofmill.evaluators.inside", "list_distributions")
    argv = [layout.python, "-I", "-c", source, f"{layout.env}/venv"]
    result = sandbox.run(argv, timeout=120, output_limit=2**25)
    try:
        found = _BY_NAME.validate_json(result.stdout)
    except ValidationError:
        raise SandboxError(
            f"The installed packages could not be listed: {result.stderr[-300:]}"
        ) from None
    return {canonicalize_name(name): distribution for name, distribution in found.items()}


def with_dependencies(lines: Iterable[str], installed: Mapping[str, Distribution]) -> set[str]:
    """Return the names in these requirement lines, and of all that they need on any platform."""
    seen: set[tuple[str, str]] = set()
    pending = list(lines)
    while pending:
        requirement = parse_requirement(pending.pop())
        if requirement is None:
            continue
        name = canonicalize_name(requirement.name)
        for extra in ("", *map(canonicalize_name, requirement.extras)):
            if (name, extra) not in seen and name in installed:
                pending += [line for line in installed[name].requires if _applies(line, extra)]
            seen.add((name, extra))
    return {name for name, _ in seen}


def _applies(line: str, extra: str) -> bool:
    marker = line.partition(";")[2].replace("'", '"').replace("_", "-").replace(" ", "").lower()
    return "extra==" not in marker or f'extra=="{extra}"' in marker
