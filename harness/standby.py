"""Finds, calls and stops standby processes. This imports little, since every check starts here.

A standby process is the next `check` or stop hook, started ahead: it has imported proofmill and
started empty sandboxes, and has read nothing of the project. It runs one command, and ends.

It has the arguments, folder and variables of the command that started it, and serves only a caller
that has the same. It takes nothing from that caller but the standard streams and signals, so it
cannot be made to do what its starter did not ask for.
"""

import hashlib
import json
import os
import signal
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from proofmill.sandbox.cache_home import home
from proofmill.tasks.errors import InputError, quote

IDLE_VARIABLE = "PROOFMILL_STANDBY"
READY = b"r"
STREAMS = (0, 1, 2)
SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")

_IDLE_SECONDS = 900
_READY_SECONDS = 10
_SET_BY_SHELLS = ("_", "OLDPWD", "SHLVL")
_SOCKET = ".socket"

caller: socket.socket | None = None
"""In a standby process that is running its command, the connection to whoever asked for it."""


class StandbyEnded(Exception):
    """The standby process began the command, and ended without an exit code."""


def idle_seconds() -> int:
    """Return how long a standby process waits. 0 means that there are none."""
    value = os.environ.get(IDLE_VARIABLE) or str(_IDLE_SECONDS)
    if not (value.isascii() and value.isdecimal() and len(value) < 7):
        raise InputError(
            f"{IDLE_VARIABLE} takes a number of seconds, or 0 for no standby process, "
            f"not {quote(value)}."
        )
    return int(value)


def can_stand_by(args: Sequence[str]) -> bool:
    """Return whether a command is one that is repeated often, and that another process can run."""
    is_check = args[:1] == ["check"] or args[:2] == ["hook", "--agent"]
    # Such a path, as a shell's `<(...)` gives it, means something else in another process.
    names_a_descriptor = any("/dev/" in arg or "/proc/" in arg for arg in args)
    return is_check and not names_a_descriptor and os.name == "posix" and idle_seconds() > 0


def address_of(args: Sequence[str]) -> Path:
    """Return the socket of the standby process for this process's command."""
    variables = {name: value for name, value in os.environ.items() if name not in _SET_BY_SHELLS}
    umask = os.umask(0o077)
    os.umask(umask)
    namespaces = [str(link.readlink()) for link in sorted(Path("/proc/self/ns").glob("*"))]
    identity = [os.getuid(), os.getgid(), os.getgroups(), umask, namespaces]
    command = [sys.executable, __file__, list(args), str(Path.cwd()), variables, identity]
    digest = hashlib.sha256(json.dumps(command, sort_keys=True).encode()).hexdigest()
    return _folder() / f"{digest[:20]}{_SOCKET}"


def _folder() -> Path:
    return home() / "standby"


def hand_over(address: Path) -> int | None:
    """Have the standby process run the command. Return its exit code, or None if there is none."""
    with socket.socket(socket.AF_UNIX) as connection:
        # If one of the streams is closed, the socket has taken its number.
        if connection.fileno() in STREAMS or not _connect(connection, address):
            return None
        try:
            socket.send_fds(connection, [READY], STREAMS)
        except OSError:  # It has just been killed.
            return None

        def forward(number: int, frame: object) -> None:
            with suppress(OSError):
                connection.send(bytes([number]))

        for name in SIGNALS:
            if signal.getsignal(signal.Signals[name]) != signal.SIG_IGN:
                signal.signal(signal.Signals[name], forward)
        connection.settimeout(None)
        with suppress(OSError, IndexError):
            return connection.recv(1)[0]
    raise StandbyEnded


def _connect(connection: socket.socket, address: Path) -> bool:
    """Connect, and return whether the process is ready. It ends if it is then given no streams."""
    connection.settimeout(_READY_SECONDS)
    try:
        connection.connect(str(address))
        return connection.recv(1) == READY
    except ConnectionRefusedError:  # It was killed.
        with suppress(OSError):
            address.unlink()
    except OSError:
        pass
    return False


def exit_now(code: int) -> NoReturn:
    """End this process with no clean-up. If it is a standby process, its caller gets the code."""
    if caller:
        with suppress(OSError):
            caller.send(bytes([code]))
    os._exit(code)


def is_repeated(address: Path) -> bool:
    """Note that a command has run, and return whether it ran a short while ago too."""
    address.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _remove_outdated()
    note = address.with_suffix(".ran")
    has_run = note.exists()
    note.touch()
    return has_run


def _remove_outdated() -> None:
    """Remove old notes and sockets. A standby process ends once its socket is gone."""
    for path in _folder().iterdir():
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > idle_seconds():
                path.unlink()


def stop_all() -> int:
    """Stop this home's standby processes, with their sandboxes. Return how many there were."""
    stopped = 0
    for address in addresses():
        with socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
            if _connect(connection, address):
                connection.shutdown(socket.SHUT_WR)
                connection.recv(1)  # It returns when the process has ended.
                stopped += 1
    for note in _folder().glob("*.ran"):
        note.unlink(missing_ok=True)
    return stopped


def addresses() -> list[Path]:
    """Return the sockets of this home's standby processes."""
    return list(_folder().glob(f"*{_SOCKET}"))
