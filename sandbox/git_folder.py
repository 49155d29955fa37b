"""The `.git` that a sandbox is given: one commit, and none of the real history."""

import os
from collections.abc import Sequence

from proofmill.sandbox.protocol import Sandbox

_SECONDS = 900
_INIT = (
    "git init -q -b main --template= && git config gc.auto 0 && git config user.name proofmill && "
    "git config user.email proofmill@localhost"
)
_ADD = "git -c core.compression=0 add -Af"
# Not `git commit`, which would look at every file once more.
_COMMIT = (
    'git update-ref HEAD "$(git commit-tree -m Start "$(git write-tree)")" && '
    'git tag -a -m "$1" "v$1" && git tag "$1"'
)
_STALE = ".git/stale"
# What was staged from another tree must not be left for the code to find.
_FINISH = f"""
if test -f .git/refs/heads/main; then :
elif test -d .git; then {_ADD} && {_COMMIT}; ! rm {_STALE} 2>/dev/null || git prune --expire=now
else {_INIT} && {_ADD} && {_COMMIT}
fi"""


def stage_files(sandbox: Sandbox) -> None:
    """Do the slow part ahead of time. The files may still change."""
    script = f"{_INIT} && {_ADD} && git write-tree"
    if not sandbox.run(["sh", "-c", script], timeout=_SECONDS).ok:
        _remove(sandbox)


def unstage_files(sandbox: Sandbox, paths: Sequence[str]) -> None:
    """Git might take a new file of the same size and time for the old one."""
    if any(path.endswith(".gitattributes") for path in paths):
        _remove(sandbox)  # They bear on how git stores every other file.
    elif paths:
        sandbox.write(_STALE, b"")
        argv = ["git", "--git-dir=.git", "update-index", "--force-remove", "-z", "--stdin"]
        if not sandbox.run(argv, timeout=_SECONDS, stdin=b"\0".join(map(os.fsencode, paths))).ok:
            _remove(sandbox)


def _remove(sandbox: Sandbox) -> None:
    sandbox.run(["rm", "-rf", ".git"], timeout=_SECONDS)


def make_git_folder(sandbox: Sandbox, version: str) -> None:
    """The commit is tagged with the version."""
    sandbox.run(["sh", "-c", _FINISH, "sh", version], timeout=_SECONDS)
