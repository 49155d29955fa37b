"""Turns each way of declaring a dependency into a PEP 508 requirement."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from proofmill.sandbox.git.toml_and_ini import Table, entries, read_ini, read_toml, strings, table
from proofmill.sandbox.git.tree import Tree

_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(\S+)")
_CONSTRAIN = re.compile(r"(?:-c|--constraint)[ =]*(\S+)")
_TOX_CONDITION = re.compile(r"[\w{}!,.\- ]+:\s")
_LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock")


def parse(line: str) -> Requirement | None:
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None


def name_of(line: str) -> str:
    requirement = parse(line)
    return canonicalize_name(requirement.name) if requirement else line


def from_lines(
    tree: Tree, lines: Iterable[str], folder: str = "", seen: frozenset[str] = frozenset()
) -> Iterator[str]:
    """Lines in pip's format, with includes followed. A constraint comes back as `-c NAME==1`."""
    for raw in lines:
        line = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", raw).strip()
        if named := _INCLUDE.fullmatch(line) or _CONSTRAIN.fullmatch(line):
            found = from_file(tree, posixpath.normpath(posixpath.join(folder, named[1])), seen)
            if named.re is _CONSTRAIN:
                found = (f"-c {pin}" for pin in found if parse(pin))
            yield from found
        elif line:
            yield re.sub(r"^(-e|--editable)[ =]*", "", line)


def from_file(tree: Tree, path: str, seen: frozenset[str] = frozenset()) -> Iterator[str]:
    if path not in seen:
        lines = tree.text(path).replace("\\\n", " ").splitlines()
        yield from from_lines(tree, lines, posixpath.dirname(path), seen | {path})


def from_group(groups: Table, name: str, seen: frozenset[str] = frozenset()) -> Iterator[str]:
    for key, members in groups.items():
        if canonicalize_name(key) == canonicalize_name(name) and key not in seen:
            for member in entries(members):
                if isinstance(member, str):
                    yield member.removeprefix("-e ")
                elif isinstance(member, dict):
                    yield from from_group(groups, str(member.get("include-group")), seen | {key})


def from_poetry(dependencies: Table, *, optional: bool = False) -> Iterator[str]:
    for name, wanted in dependencies.items():
        for choice in wanted if isinstance(wanted, list) else [wanted]:
            details = choice if isinstance(choice, dict) else {"version": choice}
            if name != "python" and (optional or not details.get("optional")):
                yield _poetry_requirement(name, details)


def _poetry_requirement(name: str, details: Table) -> str:
    extras = f"[{','.join(strings(details['extras']))}]" if details.get("extras") else ""
    if "path" in details:
        return f"./{details['path']}{extras}"
    markers = [f"({details['markers']})"] if "markers" in details else []
    for bound in filter(None, poetry_range(str(details.get("python", "*"))).split(",")):
        markers.append(re.sub(r"([<>=!~]+)(.*)", r"python_version \1 '\2'", bound))
    if "platform" in details:
        markers.append(f"sys_platform == '{details['platform']}'")
    wanted = _remote_source(details) or poetry_range(str(details.get("version", "*")))
    return f"{name}{extras}{wanted}" + (f" ; {' and '.join(markers)}" if markers else "")


def with_source(requirement: Requirement, source: Table) -> str:
    """An address in uv's `sources` takes the place of the version alone."""
    if not (remote := _remote_source(source)):
        return str(requirement)
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    marker = f" ; {requirement.marker}" if requirement.marker else ""
    return f"{requirement.name}{extras}{remote}{marker}"


def _remote_source(details: Table) -> str:
    """The ` @ URL` part for a source in Poetry's or uv's tables."""
    if "git" in details:
        revision = details.get("rev") or details.get("tag") or details.get("branch")
        folder = f"#subdirectory={details['subdirectory']}" if "subdirectory" in details else ""
        return f" @ git+{details['git']}{f'@{revision}' if revision else ''}{folder}"
    return f" @ {details['url']}" if "url" in details else ""


def poetry_range(text: str) -> str:
    """Carets and tildes as PEP 440 ranges. PEP 440 has no "or", so that allows any version."""
    bounds = []
    for operator, version in re.findall(
        r"([\^~<>=!]*)\s*(\d[\w.*+]*)", "" if "|" in text else text
    ):
        if operator in ("^", "~"):
            numbers = [int(part) for part in re.findall(r"(?:^|\.)(\d+)", version)]
            first = next((i for i, number in enumerate(numbers) if number), len(numbers) - 1)
            place = first if operator == "^" else min(1, len(numbers) - 1)
            upper = ".".join(map(str, [*numbers[:place], numbers[place] + 1]))
            bounds += [f">={version}", f"<{upper}"]
        else:
            bounds.append(f"{operator if operator not in ('', '=') else '=='}{version}")
    return ",".join(bounds)


def tox_setting(tree: Tree, key: str) -> list[str]:
    """A list from tox's default environment, less the lines for particular environments."""
    for data in (
        read_toml(tree, "tox.toml"),
        table(read_toml(tree, "pyproject.toml"), "tool", "tox"),
    ):
        if found := strings(table(data, "env_run_base").get(key)):
            return found
    sections = read_ini(tree, "tox.ini") or read_ini(tree, "setup.cfg")
    text = re.sub(
        r"\{\[([^\]]+)\](\w+)\}",
        lambda named: sections.get(named[1], {}).get(named[2], ""),
        sections.get("testenv", {}).get(key, ""),
    )
    lines = [line.strip() for line in re.sub(r"\{tox_?(inidir|root)\}", ".", text).splitlines()]
    plain = [line for line in lines if line and not _TOX_CONDITION.match(line) and "{" not in line]
    return plain if key == "deps" else [part.strip() for line in plain for part in line.split(",")]


def locked_versions(tree: Tree) -> Iterator[str]:
    """The pins of the project's lock file."""
    lock = next((read_toml(tree, name) for name in _LOCK_FILES if name in tree), {})
    packages = [table(package) for package in entries(lock.get("package"))]
    names = [package.get("name") for package in packages]
    for package in packages:
        if "version" not in package or table(package, "source").keys() - {"registry", "reference"}:
            continue
        pin = f"{package.get('name')}=={package['version']}"
        if names.count(package.get("name")) == 1:
            yield pin
        elif forks := strings(package.get("resolution-markers")):
            yield f"{pin} ; {' or '.join(f'({fork})' for fork in forks)}"


def hook_versions(tree: Tree) -> Iterator[str]:
    """The versions of ruff and mypy that the project's pre-commit settings name."""
    text = tree.text(".pre-commit-config.yaml")
    for tool, hook in (("ruff", "ruff-pre-commit"), ("mypy", "mirrors-mypy")):
        if found := re.search(rf"{hook}\S*\s+rev:.*?\bv(\d+\.\d+(\.\d+)?)\b", text):
            yield f"{tool}=={found[1]}"
