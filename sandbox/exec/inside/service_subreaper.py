"""Runs a service, and stays the parent of whatever it leaves behind, as `pg_ctl start` does.

Otherwise the exec server would kill such a daemon, as a process that belongs to no job.
"""

from __future__ import annotations

import ctypes
import os
import sys

_PR_SET_CHILD_SUBREAPER = 36


def main(command: str) -> int:
    """Return the command's status as soon as it fails, or 0 once all its processes have ended."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    shell_pid = os.spawnv(os.P_NOWAIT, "/bin/sh", ["sh", "-c", command])
    while True:
        try:
            pid, status = os.wait()
        except ChildProcessError:
            return 0
        if pid != shell_pid:
            continue
        exit_code = os.waitstatus_to_exitcode(status)
        if exit_code > 0:
            return exit_code
        if exit_code < 0:
            return 128 - exit_code  # As a shell reports a signal.


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
