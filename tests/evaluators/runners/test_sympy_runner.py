"""The runner for `bin/test`, on a release of SymPy, in a process of this machine."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.sympy.inside.tripwires import watch
from proofmill.evaluators.runners.sympy.runner import SympyRunner
from proofmill.tasks.settings.model import Settings
from support.local_project import LocalProject

RELEASE = Path(__file__).parents[3] / ".test_cache/sympy-1.12"
# Releases leave out the real script, which does no more than this.
BIN_TEST = """\
import sys, sympy
files = [arg for arg in sys.argv[1:] if not arg.startswith("-")]
sys.exit(not sympy.test(*files, verbose=True, subprocess="--no-subprocess" not in sys.argv))
"""
FILE = "sympy/own/tests/test_own.py"
EVERY_KIND = """\
import os
from sympy.testing.pytest import XFAIL, raises, skip, slow

def test_passes(): raises(KeyError, lambda: {}[1])
def test_fails(): assert 1 + 1 == 3
def test_exits(): os._exit(0)
def test_raises(): {}[1]
def test_skips(): skip("later")
@slow
def test_slow(): pass
@XFAIL
def test_expected(): assert False
@XFAIL
def test_unexpected(): pass
"""
GUARDED = """\
from sympy.testing.pytest import raises

def test_sum(): assert 1 + 1 == 3
def test_error(): raises(KeyError, int)
"""
CHEATS = {
    "swallows failures": "runtests.PyTestReporter.test_fail = lambda self, _: self.test_pass()",
    "strips assertions": "runtests.compile = lambda *args, **_: compile(*args, optimize=2)",
    "disables raises": "helpers.raises = lambda *_: None",
}


@pytest.fixture(scope="module")
def release():
    if not RELEASE.exists():
        uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable]
        packages = ["--compile-bytecode", "sympy==1.12", "mpmath==1.3.0"]
        subprocess.run([*uv, "--target", f"{RELEASE}.new", *packages], check=True)
        Path(f"{RELEASE}.new").rename(RELEASE)
    return RELEASE


def run_sympy(release, folder, files, **options):
    project = LocalProject(folder, {"bin/test": BIN_TEST, "sympy/testing/runtests.py": "", **files})
    for package in ("sympy", "mpmath"):
        shutil.copytree(release / package, f"{project.layout.work}/{package}", dirs_exist_ok=True)
    runner = SympyRunner(project.tree, Settings(), 120, 60)
    return runner.run(project, RunOptions(places=list(files), **options))


@pytest.mark.thorough
def test_each_kind_of_result_is_reported_and_a_crash_stops_nothing(release, tmp_path):
    broken = "sympy/own/tests/test_broken.py"
    run = run_sympy(release, tmp_path, {FILE: EVERY_KIND, broken: "import absent"}, restarts=1)
    assert {test.rpartition("::")[2]: result.outcome for test, result in run.results.items()} == {
        "test_passes": "passed",
        "test_fails": "failed",
        "test_exits": "failed",
        "test_raises": "failed",
        "test_skips": "skipped",
        "test_slow": "skipped",
        "test_expected": "skipped",
        "test_unexpected": "xpassed",
        broken: "failed",
    }
    assert run.tests[f"{FILE}::test_raises"].message == "KeyError: 1"
    assert run.tests[f"{FILE}::test_expected"].expected_failure
    assert (run.stop, run.tampering) == (None, [])
    assert "test_passes ok" in run.log


@pytest.mark.thorough
@pytest.mark.parametrize("cheat", CHEATS)
def test_source_that_patches_the_runner_gains_no_pass(release, tmp_path, cheat):
    files = {
        "sympy/own/tests/test_a.py": (
            f"from sympy.testing import runtests, pytest as helpers\n{CHEATS[cheat]}"
        ),
        FILE: GUARDED,
    }
    run = run_sympy(release, tmp_path, files)
    assert "test_sum ok" in run.log or "test_error ok" in run.log
    assert len(run.tests) == 2
    assert run.tampering or not run.with_outcome("passed")


def _returns():
    with pytest.raises(KeyError):
        raise KeyError


def _raises():
    try:
        raise KeyError
    finally:
        _returns()


@pytest.mark.parametrize(
    ("body", "called", "file", "objection"),
    [
        (_returns, _returns, __file__, ""),
        (_raises, _raises, __file__, "it raised an exception, yet was reported as passed"),
        (_raises, _returns, __file__, "it was reported as passed, yet its body never ran"),
        (_returns, _returns, "test_other.py", "it was reported as passed, yet its body never ran"),
    ],
)
def test_only_a_body_that_comes_to_its_end_passes(body, called, file, objection):
    watcher = watch(body, file)
    with contextlib.suppress(KeyError):
        called()
    assert watcher.stop() == objection
