"""Reaches an engine at an ssh:// address as the docker command does, through the user's own `ssh`.

The SDK's two ways fall short: paramiko ignores most of ~/.ssh/config, and its pipes to `ssh`
cannot carry a container's streams.
"""

import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path
from urllib.parse import unquote, urlsplit

from proofmill.sandbox.exec.protocol import NoEngine


class SshRelay:
    """A private socket that hands each connection to an `ssh`. It lasts as long as this process."""

    def __init__(self, address: str) -> None:
        self._argv = _ssh_command(address)
        self._folder = tempfile.TemporaryDirectory(prefix="proofmill-")
        self._errors = Path(self._folder.name, "errors")
        self._errors.touch()
        path = f"{self._folder.name}/socket"
        self._listener = socket.create_server(path, family=socket.AF_UNIX)
        self.address = f"unix://{path}"
        threading.Thread(target=self._accept, daemon=True).start()

    def take_errors(self) -> str:
        """Return the end of what `ssh` has printed since the last call."""
        text = self._errors.read_text("utf-8", "replace")
        self._errors.write_bytes(b"")
        return text[-1000:].strip()

    def _accept(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            # `ssh` alone holds the connection, so each end sees at once when the other has gone.
            with connection, self._errors.open("ab") as errors:
                process = subprocess.Popen(
                    self._argv,
                    stdin=connection.fileno(),
                    stdout=connection.fileno(),
                    stderr=errors,
                    start_new_session=True,  # After Ctrl-C, containers have yet to be removed.
                )
            threading.Thread(target=process.wait, daemon=True).start()


def _ssh_command(address: str) -> list[str]:
    program = shutil.which("ssh")
    if program is None or not hasattr(socket, "AF_UNIX"):
        raise NoEngine(f"The engine at {address} needs `ssh` on PATH, on Linux or macOS.")
    try:
        url = urlsplit(address)
        port = url.port
        if not url.hostname or url.path.strip("/"):
            raise ValueError(address)
    except ValueError:
        raise NoEngine(f"{address} is not of the form ssh://[USER@]HOST[:PORT].") from None
    argv = [program, "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30"]
    if url.username:
        argv += ["-l", unquote(url.username)]
    if port:
        argv += ["-p", str(port)]
    return [*argv, "--", url.hostname, "docker", "system", "dial-stdio"]
