"""A Docker engine that goes away, as seen through a relay that the test cuts."""

import os
import socket
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest

from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import SandboxError, SandboxOptions
from support.backends import require


class Relay:
    def __init__(self, path, engine):
        self._engine = engine
        self._listener = socket.create_server(path, family=socket.AF_UNIX)
        self._sockets = [self._listener]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, engine = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
                engine.connect(self._engine)
                self._sockets += [client, engine]
                for ends in ((client, engine), (engine, client)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def cut(self):
        for end in self._sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def test_losing_the_engine_in_mid_command_is_an_error_and_not_a_result(
    tmp_path_factory, monkeypatch
):
    require("docker")
    address = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://")
    if not Path(address).exists():
        pytest.skip("the engine is not on a local socket")
    path = str(tmp_path_factory.mktemp("e") / "s")
    relay = Relay(path, address)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
    with closing(open_backend("docker", print)) as backend:
        box = backend.open(SandboxOptions())
        threading.Timer(0.5, relay.cut).start()
        with pytest.raises(SandboxError, match="ended unexpectedly"):
            box.run(["sleep", "600"], timeout=600)
        with pytest.raises(SandboxError, match="No Docker engine answers"):
            backend.open(SandboxOptions())
