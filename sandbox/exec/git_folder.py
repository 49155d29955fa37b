"""The `.git` that a sandbox is given: one commit, and none of the real history."""

import os
from collections.abc import Iterable

from proofmill.sandbox.exec.protocol import Sandbox
from proofmill.sandbox.git.tree import Tree, folders_of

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
_FINISH = f"""
if test -f .git/refs/heads/main; then :
elif test -d .git; then {_COMMIT}
else {_INIT} && {_ADD} && {_COMMIT}
fi"""
# Nothing of the tree that was staged before may be left for the code to find.
_RESTAGE = """set -e; export GIT_DIR=.git LC_ALL=C; cat > .git/paths; old=$(git write-tree)
git update-index --force-remove -z --stdin < .git/paths
git -c core.compression=0 update-index --add -z --stdin < .git/added
new=$(git write-tree)
{ echo $old; git diff-tree -r -t --diff-filter=a $old $new | cut -d' ' -f3; } > .git/stale
{ echo $new; git ls-tree -r -t $new; } > .git/kept
grep -oFf .git/stale .git/kept > .git/shared || test $? = 1
grep -vxFf .git/shared .git/stale | sed 's,..,.git/objects/&/,' | xargs rm -f
rm .git/paths .git/added .git/kept .git/stale .git/shared"""


def stage_files(sandbox: Sandbox) -> None:
    """Do the slow part ahead of time."""
    _or_start_again(sandbox, f"{_INIT} && {_ADD} && git write-tree")


def restage_files(sandbox: Sandbox, old: Tree, new: Tree) -> None:
    """For when `old` was staged, and `new` has been loaded since."""
    paths = old.differences(new)
    if any(path.endswith(".gitattributes") for path in paths):
        _remove(sandbox)  # They bear on how git stores every other file.
    elif paths:
        # To put a folder in order touches all its files, and git's index must keep up with them.
        ordered = {"", *(folder for path in paths for folder in folders_of(path))}
        sandbox.write(".git/added", _listed(p for p in new if p.rpartition("/")[0] in ordered))
        _or_start_again(sandbox, _RESTAGE, _listed(paths))


def stage_the_rest(sandbox: Sandbox) -> None:
    """For files that came some other way than by a load, before the commit was made."""
    _or_start_again(sandbox, f"test -f .git/refs/heads/main || test ! -d .git || {_ADD}")


def _listed(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def _or_start_again(sandbox: Sandbox, script: str, stdin: bytes = b"") -> None:
    if not sandbox.run(["sh", "-c", script], timeout=_SECONDS, stdin=stdin).ok:
        _remove(sandbox)


def _remove(sandbox: Sandbox) -> None:
    sandbox.run(["rm", "-rf", ".git"], timeout=_SECONDS)


def make_git_folder(sandbox: Sandbox, version: str) -> None:
    """The commit is tagged with the version."""
    sandbox.run(["sh", "-c", _FINISH, "sh", version], timeout=_SECONDS)
