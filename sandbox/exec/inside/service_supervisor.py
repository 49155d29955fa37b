"""Runs a service, and stays the parent of whatever it leaves behind, as `pg_ctl start` does.

The resident kills a process that belongs to no job.
"""

from __future__ import annotations

import ctypes
import os
import sys

_PR_SET_CHILD_SUBREAPER = 36


def main(command: str) -> int:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    shell = os.spawnv(os.P_NOWAIT, "/bin/sh", ["sh", "-c", command])
    while True:
        try:
            pid, status = os.wait()
        except ChildProcessError:
            return 0
        if pid == shell and (code := os.waitstatus_to_exitcode(status)):
            return code if code > 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
