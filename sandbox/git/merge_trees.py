"""A three-way merge of trees. It obeys no git setting or attribute, and writes no markers."""

from dataclasses import dataclass

from proofmill.sandbox.git.command import run_on_files
from proofmill.sandbox.git.tree import LINK, Entry, Tree, folders_of


@dataclass(frozen=True)
class MergedTrees:
    """Both sides' changes, with each conflict settled in one way and in the other."""

    ours: Tree
    theirs: Tree

    @property
    def conflicts(self) -> list[str]:
        """The paths at which the two sides' changes do not fit together."""
        return self.ours.differences(self.theirs)


def merge_trees(base: Tree, ours: Tree, theirs: Tree) -> MergedTrees:
    """Apply to `ours` the change from `base` to `theirs`."""
    ours_win: dict[str, Entry | None] = {}
    theirs_win: dict[str, Entry | None] = {}
    for path in base.differences(theirs):
        merged = _merge_file(base.get(path), ours.get(path), theirs.get(path))
        ours_win[path], theirs_win[path] = merged

    # One side may have a file where the other has a folder.
    rest = ours.overlay({path: None for path, entry in ours_win.items() if entry is None})
    fitting = {
        path: entry
        for path, entry in ours_win.items()
        if entry and path not in rest.folders and not any(map(rest.get, folders_of(path)))
    }
    return MergedTrees(rest.overlay(fitting), ours.overlay(theirs_win))


def _merge_file(
    base: Entry | None, ours: Entry | None, theirs: Entry | None
) -> tuple[Entry | None, Entry | None]:
    """Return the merged file twice: with our side of each conflict, and with theirs."""
    if ours in (base, theirs):
        return theirs, theirs
    if ours is None or theirs is None or LINK in (ours.mode, theirs.mode):
        return ours, theirs
    mode = ours.mode
    if base and base.mode == ours.mode:
        mode = theirs.mode
    files = {"ours": ours.fetch(), "base": base.fetch() if base else b"", "theirs": theirs.fetch()}
    with_ours, with_theirs = (_merge_lines(files, side) for side in ("--ours", "--theirs"))
    if with_ours is None or with_theirs is None:
        return ours, theirs
    return Entry.of(with_ours, mode), Entry.of(with_theirs, mode)


def _merge_lines(files: dict[str, bytes], side: str) -> bytes | None:
    """Return the merged text, or None if git cannot merge the files, as with binary ones."""
    done = run_on_files(files, "merge-file", "--stdout", side)
    if done.returncode:
        return None
    return done.stdout
