"""A folder of specs as one, with ids that stay unique."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from proofmill.tasks.errors import InputError
from proofmill.tasks.spec.model import ParsedSpec
from proofmill.tasks.specs.table import OPENSPEC, OPENSPEC_CHANGE, read_any
from proofmill.tasks.text_files import MAX_BYTES, MAX_SIZE, read_text

MAX_FILES = 200
_SPECS = (".md", ".markdown", ".txt", ".rst", ".py", ".pyi")
_CONTRACTS = (".json", ".yaml", ".yml", ".feature", ".graphql", ".proto", ".sql")
_SKIPPED = ("archive", "node_modules", "__pycache__", "__MACOSX")
# What the tools write beside a spec. It restates requirements, and asks what it later answers.
_COMPANION = re.compile(
    r"(^|/)((design|tasks|plan|research|data-model|quickstart|proposal|project|AGENTS)\.md$"
    r"|(checklists|contracts)/)"
)
_NAMED_BY_ITS_FOLDER = ("spec", "requirements", "bugfix", "prd")


def read_folder(folder: Path) -> ParsedSpec:
    files, unread = _read_files(folder)
    formats = frozenset(name for found in files.values() for name in found.formats)
    asking = {name: found for name, found in files.items() if _asks(name, found, formats)}
    texts = [
        f"=== {name}{'' if name in asking else ' (background only)'} ===\n\n{found.text}"
        for name, found in files.items()
    ]
    if unread:
        texts.append(f"=== In the folder, but not read ===\n\n{', '.join(unread)}\n")
    uses = Counter(key for found in asking.values() for key in {r.key for r in found.requirements})
    prefixes = _prefixes(list(asking))
    requirements = []
    for name, found in asking.items():
        clashes = any(each.key and uses[each.key] > 1 for each in found.requirements)
        requirements += [
            replace(each, key=f"{prefixes[name]}/{each.key}") if clashes and each.key else each
            for each in found.requirements
        ]
    title = next(iter(asking.values())).title if len(asking) == 1 else ""
    questions = [question for found in asking.values() for question in found.questions]
    return ParsedSpec(title, "\n".join(texts), requirements, questions, formats)


def _read_files(folder: Path) -> tuple[dict[str, ParsedSpec], list[str]]:
    files, unread, size = {}, [], 0
    for count, path in enumerate(_paths(folder), 1):
        name, suffix = path.relative_to(folder).as_posix(), path.suffix.lower()
        name = name.encode(errors="replace").decode()
        # A link in someone else's repository must not send a file of this machine to a model.
        is_inside = path.is_file() and path.resolve().is_relative_to(folder.resolve())
        is_read = is_inside and suffix in _SPECS + _CONTRACTS
        text = read_text(path, "spec") if is_read else ""
        size += len(text)
        if count > MAX_FILES or size > MAX_BYTES:
            raise InputError(
                f"{folder} holds more than {MAX_FILES} files or {MAX_SIZE} of text. "
                "Name the folder or the file of one feature."
            )
        if not is_read:
            unread.append(name)
        elif suffix in _CONTRACTS and not name.lower().endswith("prd.json"):
            files[name] = ParsedSpec("", text)
        elif text.strip():
            files[name] = read_any(text, str(path))
    if not any(found.text.strip() for found in files.values()):
        kinds = ", ".join(_SPECS)
        raise InputError(f"{folder} holds no spec. Put one in it ({kinds} or prd.json).")
    return files, unread


def _paths(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot read the folder. Check its permissions.")

    for here, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted((f for f in folders if f[0] != "." and f not in _SKIPPED), key=_natural)
        yield from (Path(here, name) for name in sorted(names, key=_natural) if name[0] != ".")


def _natural(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name


def _asks(name: str, found: ParsedSpec, formats: frozenset[str]) -> bool:
    if found.formats == {OPENSPEC}:  # Beside a change, it says how things were before.
        return OPENSPEC_CHANGE not in formats
    return not (formats and _COMPANION.search(name))


def _prefixes(names: list[str]) -> dict[str, str]:
    """The shortest of these that tells all the files apart: a name, a path, a whole path."""
    paths = [PurePosixPath(name).with_suffix("") for name in names]
    paths = [p.parent if p.name in _NAMED_BY_ITS_FOLDER and p.parent.name else p for p in paths]
    for prefixes in ([path.name for path in paths], [str(path) for path in paths]):
        if len(set(prefixes)) == len(names):
            return dict(zip(names, prefixes, strict=True))
    return {name: name for name in names}
