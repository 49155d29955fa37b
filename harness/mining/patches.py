"""Patches that survive being kept as JSON text."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from proofmill.sandbox.git.command import Git

_PLAIN = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-renames")


def patch_between(git: Git, old: str, new: str, paths: Sequence[str], prefix: str = "") -> bytes:
    """For `git apply` in the folder `prefix`. A file that is not UTF-8 gets a binary patch."""

    def diff(path: str, *settings: str, variables: dict[str, str] | None = None) -> bytes:
        options = ("-p", "-r", "--binary", "--full-index", *_PLAIN, f"--relative={prefix}")
        command = (*settings, "-c", "core.quotePath=true", "diff-tree", *options, old, new)
        text = git(*command, "--", f":(literal){prefix}{path}", variables=variables)
        return f"{text}\n".encode() if text else b""

    def as_binary(path: str) -> bytes:
        # In a work tree of its own, where the repository's attributes cannot call it text.
        with tempfile.TemporaryDirectory(prefix="proofmill-") as folder:
            Path(folder, ".gitattributes").write_text("* -diff\n")
            variables = {"GIT_DIR": git("rev-parse", "--absolute-git-dir"), "GIT_WORK_TREE": folder}
            return diff(path, "-C", folder, variables=variables | {"GIT_INDEX_FILE": f"{folder}/i"})

    def portable(path: str) -> bytes:
        try:
            return diff(path)
        except UnicodeError:
            return as_binary(path)

    # Where a file and a folder swap places, the folder's name would take in its files again.
    outermost = [path for path in paths if not any(path.startswith(f"{p}/") for p in paths)]
    return b"".join(map(portable, outermost))
