"""The single stream between the host and a sandbox's resident process."""

import contextlib
import json
import os
import queue
import signal
import struct
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from proofmill.sandbox.protocol import SandboxError


class Channel:
    def __init__(
        self, chunks: Iterator[bytes], send: Callable[[bytes], object], end: Callable[[], str]
    ) -> None:
        """`end` tears the sandbox down, and returns whatever it printed as errors."""
        self._send = send
        self._end = end
        self._received = bytearray()
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._closing = threading.Lock()
        self._last_words: str | None = None
        threading.Thread(target=self._pump, args=(chunks,), daemon=True).start()

    def _pump(self, chunks: Iterator[bytes]) -> None:
        try:
            with contextlib.suppress(Exception):  # However the stream broke, it has ended.
                for chunk in chunks:
                    self._chunks.put(chunk)
        finally:
            self._chunks.put(b"")

    def exchange(self, request: bytes, seconds: float) -> Any:
        try:
            self._send(request)
        except (OSError, ValueError):
            raise self._broken("ended unexpectedly") from None
        header_size, data_size = struct.unpack(">II", self._take(8, seconds))
        header = json.loads(self._take(header_size, seconds))
        data = self._take(data_size, seconds)
        if "error" in header:
            raise SandboxError(f"The sandbox could not do its work: {header['error']}")
        return data if "bytes" in header else header["value"]

    def _take(self, size: int, seconds: float) -> bytes:
        while len(self._received) < size:
            try:
                chunk = self._chunks.get(timeout=seconds)
            except queue.Empty:
                raise self._broken("stopped answering") from None
            if not chunk:
                self._chunks.put(b"")
                raise self._broken("ended unexpectedly")
            self._received += chunk
        taken = bytes(self._received[:size])
        del self._received[:size]
        return taken

    def _broken(self, how: str) -> SandboxError:
        return SandboxError(f"The sandbox {how}. {self.close()[-2000:]}".strip())

    def close(self) -> str:
        with self._closing:
            if self._last_words is None:
                self._chunks.put(b"")
                self._last_words = self._end()
            return self._last_words


def process_channel(
    argv: Sequence[str], after: Callable[[], None], fds: Sequence[int] = ()
) -> Channel:
    """A channel to a local program. It exits when its input closes, also if we are killed."""
    pipe = subprocess.PIPE
    # A file, since reading a pipe to its end would wait for any process that still holds it.
    errors = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the channel
    process = subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, stderr=errors, env={}, start_new_session=True, pass_fds=fds
    )
    stdin, stdout = process.stdin, process.stdout
    assert stdin is not None
    assert stdout is not None

    def chunks() -> Iterator[bytes]:
        with stdout:
            yield from iter(lambda: os.read(stdout.fileno(), 2**20), b"")

    def send(data: bytes) -> None:
        stdin.write(data)
        stdin.flush()

    def end() -> str:
        with contextlib.suppress(OSError):
            stdin.close()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        after()
        with errors:
            errors.seek(0)
            return errors.read(2**16).decode(errors="replace")

    return Channel(chunks(), send, end)
