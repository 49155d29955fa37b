"""Answers a stop at which no file has been touched, from the files' sizes and times alone.

Loading GitPython and taking a snapshot would take longer than all of this.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from proofmill.harness.hook.events import Answer, HookEvent
from proofmill.harness.hook.session import (
    UnreadableState,
    digest_of,
    load_session,
    locked_plans_root,
    session_folder,
)
from proofmill.harness.hook.watched_settings import read_hook_settings, read_variables
from proofmill.sandbox.git.command import SUBMODULE_MODE, GitError, run_plainly

_SECOND = 10**9
# How far apart two edits must be for their times to differ, on old file systems and on others.
_COARSE_TICK = 2 * _SECOND
_FINE_TICK = _SECOND // 50


def answer_if_untouched(event: HookEvent) -> Answer | None:
    """Return the answer that the last stop left for this case, or None if it does not apply."""
    with suppress(GitError, OSError, UnreadableState):
        top, common_dir = find_repository(event.folder)
        folder = session_folder(top, common_dir, event.session)
        session = load_session(folder)
        if session is None or session.if_untouched is None:
            return None
        if fingerprint(top, common_dir, session.start.prefix) == session.if_untouched.fingerprint:
            os.utime(folder)  # It is in use, so it is not among the first to be removed.
            return Answer(to_person=session.if_untouched.to_person)
    return None


def find_repository(folder: Path) -> tuple[Path, Path]:
    """Return the top of the working tree around a folder, and git's common directory."""
    places = [
        run_plainly(folder, "rev-parse", option).removesuffix("\n")
        for option in ("--show-toplevel", "--git-common-dir")
    ]
    return (folder / places[0]).resolve(), (folder / places[1]).resolve()


def fingerprint(top: Path, common_dir: Path, prefix: str) -> str | None:
    """Return a digest that any edit to the working tree, the plan or the settings changes.

    Returns None where sizes and times cannot show that.
    """
    tracked = run_plainly(top, "ls-files", "-z", "--stage").split("\0")[:-1]
    if any(row.startswith(SUBMODULE_MODE) for row in tracked):
        return None
    untracked = run_plainly(top, "ls-files", "-z", "--others", "--exclude-standard")
    paths = [row.partition("\t")[2] for row in tracked] + untracked.split("\0")[:-1]
    paths += sorted(map(str, locked_plans_root(common_dir).glob("*/*")))

    now = time.time_ns()
    statuses = {}
    for path in paths:
        if path.endswith("/"):  # A repository within this one.
            return None
        with suppress(FileNotFoundError, NotADirectoryError):
            status = (top / path).lstat()
            if _may_hide_an_edit(status, now):
                return None
            # No program can set ctime back.
            times = (status.st_mtime_ns, status.st_ctime_ns)
            statuses[path] = (status.st_mode, status.st_size, status.st_ino, *times)
    return digest_of(tracked, statuses, read_hook_settings(top, prefix), read_variables())


def _may_hide_an_edit(status: os.stat_result, now: int) -> bool:
    """Return True if the file changed so lately that another edit could get the same time."""
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    if changed % _SECOND == 0:
        return abs(now - changed) < _COARSE_TICK
    return abs(now - changed) < _FINE_TICK
