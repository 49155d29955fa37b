"""The audit hook that hears of opened files leaves the tests' threads and objects alone."""

import subprocess
import sys

SCRIPT = """\
import os, sys, time, weakref
from concurrent.futures import ThreadPoolExecutor
from proofmill.evaluators.runners.python.inside.opened_files import OpenedFiles
opened = OpenedFiles(os.getcwd())
open("cases.json").close()
assert opened.readers() == {"cases.json": ["script.py"]}, opened.readers()

class Thing: pass
thing = Thing()
reference = weakref.ref(thing)
sys.audit("other", thing)
del thing
assert reference() is None

def set_hooks(end):
    while time.monotonic() < end:
        sys.setprofile(None)
        sys.settrace(None)
sys.setswitchinterval(1e-6)
list(ThreadPoolExecutor(10).map(set_hooks, [time.monotonic() + 0.5] * 10))
"""


def test_opened_files_are_noted_and_threads_can_still_be_traced(tmp_path):
    (tmp_path / "cases.json").touch()
    (tmp_path / "script.py").write_text(SCRIPT)
    argv = [sys.executable, str(tmp_path / "script.py")]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
