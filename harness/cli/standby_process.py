"""Starts a standby process, and is its program: it gets ready, waits, and runs one command.

`harness/standby.py` says what it is for.
"""

import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from proofmill.harness import standby
from proofmill.harness.cli import app
from proofmill.harness.interrupts import signal_main_thread
from proofmill.harness.report.html.page import compile_templates
from proofmill.sandbox.backends import registry
from proofmill.sandbox.exec.protocol import SandboxOptions

# What the commands import as they run.
_MODULES = {
    "check": ("cli.exits", "cli.progress", "report.report_files", "run.check_working_tree"),
    "hook": ("hook.run_hook", "hook.handle_event", "hook.judge"),
}
_PROGRAM = "proofmill.harness.cli.standby_process"
_MOST_PROCESSES = 4
_POLL_SECONDS = 2


def start_if_repeated(address: Path, args: list[str]) -> None:
    """Start a standby process for the command that has just run, if that has run before."""
    job = _job_for_next(args)
    with suppress(OSError):  # Such as a full disk, or a home whose path is too long for a socket.
        if job and standby.is_repeated(address):
            _start(address, job)


def _start(address: Path, job: object) -> None:
    """Start a standby process, unless this command has one or there are enough.

    Its socket listens from now on, so a command that comes early waits for it.
    """
    if len(standby.addresses()) >= _MOST_PROCESSES:
        return
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(address))
        listener.listen()
        # -P: import nothing from the project. The job may hold secrets, so it is no argument.
        argv = [sys.executable, "-P", "-m", _PROGRAM, str(listener.fileno())]
        process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    assert process.stdin is not None
    with process.stdin:
        process.stdin.write(json.dumps(job).encode())
    process.returncode = 0  # Nobody waits for it, and Popen would warn of that.


def _job_for_next(args: list[str]) -> dict[str, Any] | None:
    """Return what the next standby process needs to know, or None if no sandbox was opened."""
    backend = registry.latest_backend()
    if backend is None or not backend.first_options:
        return None
    sandboxes = [asdict(options) for options in backend.first_options]
    return {"args": args, "backend": backend.name, "sandboxes": sandboxes}


def main() -> None:
    started = time.time()
    listener = socket.socket(fileno=int(sys.argv[1]))
    listener.set_inheritable(False)
    address = Path(listener.getsockname())
    folder = Path.cwd()
    job = json.load(sys.stdin)
    try:
        with listener:
            try:
                _get_ready(job)
                connection = _wait_for_caller(listener, address)
            finally:
                address.unlink(missing_ok=True)
        if connection:
            # A copy stays open until the process ends, which `standby.stop_all` waits for.
            os.dup(connection.fileno())
            if not _has_newer_code(started) and _take_streams(connection, folder):
                _serve(connection, address, job)
    finally:
        registry.close_opened_ahead()


def _get_ready(job: dict[str, Any]) -> None:
    registry.open_ahead(job["backend"], [SandboxOptions(**each) for each in job["sandboxes"]])
    for name in _MODULES[job["args"][0]]:
        importlib.import_module(f"proofmill.harness.{name}")
    importlib.import_module("git")
    app.parser()
    compile_templates()


def _wait_for_caller(listener: socket.socket, address: Path) -> socket.socket | None:
    """Return the first connection, or None once the time is up or the socket has been removed."""
    # By the wall clock, which goes on while the machine sleeps.
    deadline = time.time() + standby.idle_seconds()
    listener.settimeout(_POLL_SECONDS)
    while time.time() < deadline and address.exists():
        with suppress(TimeoutError):
            return listener.accept()[0]
    return None


def _has_newer_code(started: float) -> bool:
    """Return whether a module has been replaced since it was imported, as by an upgrade."""
    files = filter(None, (vars(module).get("__file__") for module in list(sys.modules.values())))
    try:
        return any(Path(file).stat().st_ctime > started for file in files)
    except OSError:
        return True


def _take_streams(caller: socket.socket, folder: Path) -> bool:
    """Make the caller's standard streams this process's. Return False if it sends none."""
    os.chdir(folder)  # It may have been removed and made again.
    caller.sendall(standby.READY)
    _, descriptors, _, _ = socket.recv_fds(caller, 1, len(standby.STREAMS))
    if len(descriptors) != len(standby.STREAMS):
        return False
    for descriptor, stream in zip(descriptors, standby.STREAMS, strict=True):
        os.dup2(descriptor, stream)
        os.close(descriptor)
    return True


def _serve(caller: socket.socket, address: Path, job: dict[str, Any]) -> None:
    """Run the command, start the next standby process, and send the exit code."""
    for name in standby.SIGNALS:  # The starter may have ignored them.
        signal.signal(signal.Signals[name], signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    standby.caller = caller
    has_answered = threading.Event()
    threading.Thread(target=_follow, args=(caller, has_answered), daemon=True).start()
    sys.argv = ["proofmill", *job["args"]]
    sys.stdin = open(0, closefd=False)  # noqa: SIM115 - it lives as long as the process
    code = 0
    try:
        app.main()
    except SystemExit as ending:
        code = int(ending.code or 0)
    sys.stdout.flush()
    sys.stderr.flush()
    for stream in standby.STREAMS:  # Whoever reads them waits until every holder has let go.
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    with suppress(OSError):
        _start(address, _job_for_next(job["args"]) or job)
    has_answered.set()
    caller.sendall(bytes([code]))


def _follow(caller: socket.socket, has_answered: threading.Event) -> None:
    """Raise the signals that the caller gets, and die if it is killed."""
    with suppress(OSError):
        while number := caller.recv(1):
            signal_main_thread(number[0])
    if not has_answered.is_set():
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
