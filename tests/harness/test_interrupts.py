"""A signal interrupts a command, wherever the main thread is when it comes."""

import signal
import subprocess
import sys

import pytest

PROGRAM = """
import signal, sys, time
from proofmill.harness.cli import exits
from proofmill.harness.hook.deadline import Deadline

class Finalized:
    def __del__(self):
        {in_finalizer}

def work(screen=None):
    Finalized()
    time.sleep({seconds})
    return 0, None

signal.signal(signal.SIGINT, signal.{on_sigint})
if sys.argv[1] == "command":
    exits.finish(False, work)
try:
    with Deadline(600).enforced():
        work()
except KeyboardInterrupt:
    sys.exit(130)
"""


def run(kind, in_finalizer, seconds=30, on_sigint="default_int_handler"):
    program = PROGRAM.format(in_finalizer=in_finalizer, seconds=seconds, on_sigint=on_sigint)
    argv = [sys.executable, "-c", program, kind]
    return subprocess.run(argv, capture_output=True, text=True, timeout=120, check=False)


@pytest.mark.parametrize("kind", ["command", "hook"])
@pytest.mark.parametrize(
    ("number", "on_sigint"), [(signal.SIGINT, "default_int_handler"), (signal.SIGTERM, "SIG_IGN")]
)
def test_a_signal_that_comes_in_a_finalizer_is_not_lost(kind, number, on_sigint):
    done = run(kind, f"signal.raise_signal({number:d})", on_sigint=on_sigint)

    assert done.returncode == 130
    assert "Traceback" not in done.stderr


def test_another_error_in_a_finalizer_is_shown_and_ends_nothing():
    done = run("command", "1 / 0", seconds=0.2)

    assert done.returncode == 0
    assert "ZeroDivisionError" in done.stderr
