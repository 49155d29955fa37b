"""Which of the machine's programs the back ends without an engine use."""

import os
import subprocess
import sys

import pytest

from proofmill.sandbox.backends.local_base import find_chromium
from proofmill.sandbox.exec.client import INSIDE_PACKAGE, inside_source
from support.repos import write

# Ubuntu's /usr/bin/chromium-browser, in short.
SNAP_SCRIPT = """#!/bin/sh
[ -x /snap/bin/chromium ] || echo "Command '$0' requires the chromium snap to be installed." >&2
exec /snap/bin/chromium "$@"
"""


@pytest.mark.parametrize("has_chrome", [False, True])
def test_a_snap_is_not_taken_for_a_browser(tmp_path, monkeypatch, has_chrome):
    programs = {"snap": "", "chromium-browser": SNAP_SCRIPT}
    if has_chrome:
        programs["google-chrome"] = "#!/bin/sh\n"
    write(tmp_path, programs)
    for name in programs:
        (tmp_path / name).chmod(0o755)
    (tmp_path / "chromium").symlink_to("snap")
    monkeypatch.setattr(os, "environ", {"PATH": str(tmp_path), "HOME": str(tmp_path)})

    assert find_chromium() == (tmp_path / "google-chrome" if has_chrome else None)


def test_a_service_starts_on_a_system_without_prctl():
    as_macos = "import ctypes, sys; sys.platform = 'darwin'; ctypes.CDLL = lambda _: object()"
    source = inside_source(INSIDE_PACKAGE, "service_subreaper")
    argv = [sys.executable, "-c", f"{as_macos}\nexec({source!r})", "exit 7"]
    assert subprocess.run(argv).returncode == 7
