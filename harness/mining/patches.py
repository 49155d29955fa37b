"""Patches that survive being kept as JSON text."""

from collections.abc import Sequence

from proofmill.sandbox.git import Git

_PLAIN = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-renames")
# git takes a file over this size for binary, and writes its patch in ASCII.
_ALL_BINARY = ("-c", "core.bigFileThreshold=1")


def patch_between(git: Git, old: str, new: str, paths: Sequence[str], prefix: str = "") -> bytes:
    """For `git apply` in the folder `prefix`. Raises UnicodeError if it cannot be UTF-8."""

    def diff(path: str, *settings: str) -> bytes:
        options = ("-p", "-r", "--binary", "--full-index", *_PLAIN, f"--relative={prefix}")
        command = ("-c", "core.quotePath=true", *settings, "diff-tree", *options, old, new)
        text = git(*command, "--", f":(literal){prefix}{path}")
        return f"{text}\n".encode() if text else b""

    def portable(path: str) -> bytes:
        try:
            return diff(path)
        except UnicodeError:
            return diff(path, *_ALL_BINARY)

    # Where a file and a folder swap places, the folder's name would take in its files again.
    outermost = [path for path in paths if not any(path.startswith(f"{p}/") for p in paths)]
    return b"".join(map(portable, outermost))
