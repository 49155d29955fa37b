"""Stores the user's working tree or index as a tree, whatever state they are in."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from proofmill.sandbox.git.command import Git, GitError, RepositoryError
from proofmill.sandbox.git.read_and_write_trees import PLAIN_INDEX
from proofmill.sandbox.git.tree import is_cached_bytecode, survives_checkout

# Each sandbox gets a copy, and each file passes through this process's memory.
_MAX_UNTRACKED_BYTES = 2**30
_SETTINGS = (*PLAIN_INDEX, "core.safecrlf=false", "core.looseCompression=0", "core.fsync=none")
_UNTRACKED = ("ls-files", "-z", "--others", "--exclude-standard")
_IGNORE_IT = "or list it in .gitignore or .git/info/exclude."


def store_working_tree(git: Git, head: str, own_files: Collection[str] = ()) -> str:
    """Store the working tree in quarantine, by way of a copy of its index. Return its id.

    Those of `own_files` that are untracked are left out.
    """
    with explaining_unreadable_files(git), _copy_of_index(git, None) as variables:
        objects = git.quarantine()
        git = git.without_filters().with_settings(*_SETTINGS)
        _clear_index_flags(git, variables)
        untracked = git.fields(*_UNTRACKED, variables=variables)
        _check_size(git.folder, untracked)
        git("add", "--all", variables=variables)
        leftovers = [path for path in untracked if _is_leftover_bytecode(git.folder, path)]
        leftovers += [path for path in untracked if path in own_files]
        if leftovers:
            remove = ("update-index", "--force-remove", "-z", "--stdin")
            git(*remove, stdin=os.fsencode("\0".join(leftovers)), variables=variables)
        tree = git("write-tree", "--missing-ok", variables=variables)  # As in a partial clone.
        _copy_unreferenced_objects(git, tree, head, objects)
        return tree


def store_index(git: Git, head: str, hooks_index: str | None) -> str:
    """Store what is staged in quarantine, by way of a copy of the index. Return its id."""
    with _copy_of_index(git, hooks_index) as variables:
        objects = git.quarantine()
        git = git.without_filters().with_settings(*_SETTINGS)
        unmerged = git.fields("ls-files", "-z", "--unmerged", variables=variables)
        if unmerged:
            path = unmerged[0].partition("\t")[2]
            raise RepositoryError(
                f"{path} has a conflict, so the index holds no one version of it. "
                "Resolve it and `git add` it, or leave out --staged."
            )
        tree = git("write-tree", "--missing-ok", variables=variables)
        _copy_unreferenced_objects(git, tree, head, objects)
        return tree


@contextmanager
def _copy_of_index(git: Git, hooks_index: str | None) -> Iterator[dict[str, str]]:
    """Yield the variables under which git uses a copy of the user's index."""
    users_index = _find_index(git, hooks_index)
    with tempfile.TemporaryDirectory(prefix="proofmill-") as folder:
        index = Path(folder, "index")
        if users_index.exists():
            shutil.copy2(users_index, index)
        yield {"GIT_INDEX_FILE": str(index)}


def _find_index(git: Git, hooks_index: str | None) -> Path:
    """Return the index that the next commit is made from.

    `git commit -a` and `git commit PATH` make a temporary one, and name it to their hooks.
    """
    git_dir = Path(git("rev-parse", "--absolute-git-dir"))
    if hooks_index:
        named = git.folder / hooks_index
        is_of_another_repository = (named.parent / "HEAD").exists() and not git_dir.samefile(
            named.parent
        )
        if named.is_file() and not is_of_another_repository:
            return named
    return git_dir / "index"


def _clear_index_flags(git: Git, variables: dict[str, str]) -> None:
    """Clear assume-unchanged and skip-worktree, which make `git add` pass over an edit."""
    assumed = []
    skipped = []
    for row in git.fields("ls-files", "-v", "-z", variables=variables):
        status, _, path = row.partition(" ")
        if status.islower() and status != "m":  # That is an unmerged path.
            assumed.append(path)
        if status in ("S", "s") and os.path.lexists(git.folder / path):
            skipped.append(path)
    for flag, paths in (("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)):
        if paths:
            listing = os.fsencode("\0".join(paths))
            git("update-index", flag, "-z", "--stdin", stdin=listing, variables=variables)


def _check_size(top: Path, untracked: list[str]) -> None:
    sizes = {}
    for path in untracked:
        with suppress(OSError):
            sizes[path] = (top / path).lstat().st_size
    if sum(sizes.values()) > _MAX_UNTRACKED_BYTES:
        largest = max(sizes, key=lambda path: sizes[path])
        raise RepositoryError(
            f"Untracked files count as part of the change, and hold more than "
            f"{_MAX_UNTRACKED_BYTES >> 30} GiB. The largest is {largest}. Move it, {_IGNORE_IT}"
        )


def _is_leftover_bytecode(top: Path, path: str) -> bool:
    """Return whether an untracked file is bytecode that could have no effect, were it committed."""
    if is_cached_bytecode(path) and not (top / path).is_symlink():
        with suppress(OSError), (top / path).open("rb") as stream:
            return not survives_checkout(stream.read(16))
    return False


def _copy_unreferenced_objects(git: Git, tree: str, head: str, objects: Path) -> None:
    """Copy into quarantine the objects that git found stored, but may prune, as a stash's."""
    options = ("--objects", "--no-object-names", "--missing=allow-any")
    new = git("rev-list", *options, tree, f"^{head}^{{tree}}", "--").split()
    borrowed = [each for each in new if not (objects / each[:2] / each[2:]).exists()]
    if borrowed:
        pack = ("pack-objects", "--quiet", "--window=0", "--compression=0", f"{objects}/pack/pack")
        (objects / "pack").mkdir(exist_ok=True)
        git(*pack, stdin="".join(f"{each}\n" for each in borrowed).encode())


@contextmanager
def explaining_unreadable_files(git: Git) -> Iterator[None]:
    """Turn git's failure to read the working tree into a RepositoryError that names the cause."""
    try:
        yield
    except GitError as error:
        otherwise = f"git cannot read the working tree ({error.git_says}). Correct that first."
        raise RepositoryError(_find_obstacle(git) or otherwise) from None


def _find_obstacle(git: Git) -> str | None:
    """Return what keeps one of the working tree's files from being stored, and the fix."""
    for path in (git.maybe(*_UNTRACKED, "--cached") or "").split("\0")[:-1]:
        file = git.folder / path
        if not os.access(file, os.F_OK) or file.is_symlink():
            continue
        if not os.access(file, os.R_OK):
            return f"{path} cannot be read. Change its permissions, {_IGNORE_IT}"
        if file.is_dir():
            if (file / ".git").exists() and not Git(file).maybe("rev-parse", "--verify", "HEAD"):
                return (
                    f"{path} is a git repository of its own, with no commit. "
                    f"Remove its .git, commit in it, {_IGNORE_IT}"
                )
        elif not file.is_file():
            return f"{path} is tracked, but is now a FIFO, a socket or a device. Restore the file."
    return None
