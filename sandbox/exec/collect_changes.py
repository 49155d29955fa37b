"""Carries a generator's edits out of its sandbox, and leaves behind what is not source."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import dropwhile

from pathspec import GitIgnoreSpec

from proofmill.sandbox.exec.protocol import Sandbox
from proofmill.sandbox.git.tree import LINK, Entry, Tree, folders_of, is_safe_path

FILE_LIMIT = 10 * 2**20
TOTAL_LIMIT = 100 * 2**20
COUNT_LIMIT = 5000
_CACHES = (".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis")
_INSTALLED = ("node_modules", ".venv", ".tox", ".nox")
_BY_PRODUCTS = GitIgnoreSpec.from_lines(["*.egg-info/", "*.py[co]", ".coverage", ".coverage.*"])

Listing = dict[str, tuple[str, str | None]]


@dataclass
class CollectedChanges:
    tree: Tree
    left_out: dict[str, str] = field(default_factory=dict)
    """Paths that were not taken, each with the reason."""
    ignored: list[str] = field(default_factory=list)


def list_files(sandbox: Sandbox, *, by_times: bool = True) -> Listing:
    return sandbox.scan([*_CACHES, *_INSTALLED], FILE_LIMIT, by_times=by_times)


def harvest(
    sandbox: Sandbox, tree: Tree, before: Listing, off_limits: Callable[[str], str]
) -> CollectedChanges:
    """`tree` with the edits made since `before` was listed.

    `off_limits` gives the reason why a path may not change, or nothing.
    """
    after = list_files(sandbox, by_times=False)  # An edit can leave every time as it was.
    edited = sorted(path for path, now in after.items() if now != before.get(path))
    gone = sorted(path for path in before.keys() - after.keys() if path in tree)
    barred = {path: reason for path in gone if (reason := off_limits(path))}
    result = CollectedChanges(
        tree.overlay({path: None for path in gone if path not in barred}), barred
    )
    rules = _IgnoreRules(sandbox, after)
    taken: dict[str, Entry] = {}
    room = TOTAL_LIMIT
    for path in edited:
        if path.endswith("/"):
            if posixpath.basename(path[:-1]) not in _CACHES:
                result.left_out[path] = "it holds installed packages"
        elif path not in tree and (_BY_PRODUCTS.match_file(path) or not is_safe_path(path)):
            continue
        elif path not in tree and rules.ignore(path):
            result.ignored.append(path)
        elif reason := off_limits(path):
            result.left_out[path] = reason
        else:
            mode, data = after[path][0], sandbox.read(path, FILE_LIMIT)
            reason = _objection(path, mode, data, room if len(taken) < COUNT_LIMIT else -1)
            if reason or data is None:
                result.left_out[path] = reason
            else:
                taken[path] = Entry.of(data, mode)
                room -= len(data)
    result.tree = result.tree.overlay(taken)
    return result


def _objection(path: str, mode: str, data: bytes | None, room: int) -> str:
    if data is None:
        return f"it is unreadable, or larger than {FILE_LIMIT >> 20} MiB"
    if len(data) > room:
        return f"an attempt may change {COUNT_LIMIT} files and {TOTAL_LIMIT >> 20} MiB at most"
    if mode == LINK and not _stays_inside(path, data.decode(errors="replace")):
        return "it is a link that leaves the project"
    return ""


def _stays_inside(link: str, target: str) -> bool:
    # A `..` after a name could step out of wherever another link of that name leads.
    steps = [step for step in target.split("/") if step not in ("", ".")]
    if ".." in dropwhile(lambda step: step == "..", steps):
        return False
    place = posixpath.normpath(posixpath.join(posixpath.dirname(link), target))
    return place == "." or is_safe_path(place)


class _IgnoreRules:
    """The .gitignore files as the generator left them, read as data."""

    def __init__(self, sandbox: Sandbox, listing: Listing) -> None:
        self._specs: dict[str, GitIgnoreSpec] = {}
        for path in listing:
            if path == ".gitignore" or path.endswith("/.gitignore"):
                text = (sandbox.read(path, FILE_LIMIT) or b"").decode("utf-8-sig", "replace")
                lines = filter(_is_pattern, text.splitlines())
                self._specs[posixpath.dirname(path)] = GitIgnoreSpec.from_lines(lines)

    def ignore(self, path: str) -> bool:
        for folder in (*folders_of(path), ""):
            if folder in self._specs:
                verdict = self._specs[folder].check_file(path[len(folder) :].lstrip("/")).include
                if verdict is not None:
                    return verdict
        return False


def _is_pattern(line: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True
