"""Stores a tree in git, by way of an index of its own. No path in it ever reaches a disk."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from proofmill.sandbox.git.command import Git, config_options
from proofmill.sandbox.git.tree import Entry

_PLAIN_INDEX = config_options("core.splitIndex=false", "core.sparseCheckout=false")


def store_changes(
    git: Git, parent: str, changes: Mapping[str, Entry | None], scratch: Path | None = None
) -> str:
    """Store the parent's tree with these files put in, or removed for None. Return its id."""
    written = {path: entry for path, entry in changes.items() if entry is not None}
    with tempfile.TemporaryDirectory(prefix="proofmill-", dir=scratch) as folder:
        own_index = {"GIT_INDEX_FILE": f"{folder}/index"}
        rows = []
        if len(written) < len(changes):
            # In `--index-info`, mode 0 removes a path, and any object id will do for it.
            any_id = git("rev-parse", f"{parent}^{{tree}}")
            rows += [f"0 {any_id}\t{path}\0" for path in changes if path not in written]
        blob_ids = _store_blobs(git, list(written.values()), Path(folder))
        for (path, entry), blob_id in zip(written.items(), blob_ids, strict=True):
            rows.append(f"{entry.mode} {blob_id}\t{path}\0")
        listing = os.fsencode("".join(rows))

        git(*_PLAIN_INDEX, "read-tree", parent, variables=own_index)
        git(*_PLAIN_INDEX, "update-index", "-z", "--index-info", stdin=listing, variables=own_index)
        return git(*_PLAIN_INDEX, "write-tree", variables=own_index)


def _store_blobs(git: Git, entries: list[Entry], folder: Path) -> list[str]:
    """Store the entries and return their ids, with one call of git: there may be thousands."""
    if not entries:
        return []
    names = []
    for number, entry in enumerate(entries):
        file = folder / str(number)
        file.write_bytes(entry.fetch())
        names.append(bytes(file))
    listing = b"\n".join(names)
    return git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listing).split()
