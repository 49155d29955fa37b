"""The host's client for the exec server: the one `Sandbox` that every back end hands out.

A message in either direction is two 32-bit sizes, a JSON header and a block of bytes.
"""

import contextlib
import json
import logging
import os
import posixpath
import queue
import signal
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from proofmill.sandbox.exec.inside.connections import Chunk
from proofmill.sandbox.exec.protocol import (
    OUTPUT_LIMIT,
    READ_LIMIT,
    CommandResult,
    FileUse,
    Layout,
    Listing,
    NoAnswer,
    SandboxError,
    SandboxOptions,
)
from proofmill.sandbox.git.tree import FILE, Entry, Tree

logger = logging.getLogger(__name__)

INSIDE_PACKAGE = "proofmill.sandbox.exec.inside"

# Each may import those before it.
_SERVER_MODULES = ("jobs", "files", "file_use", "connections", "exec_server")
_SIZES = struct.Struct(">II")
_PAUSE_SECONDS = 0.1
_GRACE_SECONDS = 120  # How long a reply may take beyond the request's own time limit.
_BATCH_BYTES = 8 * 2**20

# The server's source arrives as its first line of input, so no image has to hold it.
_BOOTSTRAP = """\
import json, sys, types
sources, config = json.loads(sys.stdin.buffer.readline())
for name, source in sources:
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name, "exec"), vars(module))
module.main(config)
"""


def server_argv(layout: Layout) -> list[str]:
    """Return the command with which a back end starts the exec server."""
    return [layout.python, "-I", "-S", "-B", "-X", "utf8", "-c", _BOOTSTRAP]


@cache
def inside_source(package: str, module: str) -> str:
    """Return the source of a module that is to run inside a sandbox."""
    return resources.files(package).joinpath(f"{module}.py").read_text("utf-8")


class Channel:
    """The single stream between the host and an exec server."""

    def __init__(
        self,
        chunks: Iterator[bytes],
        send: Callable[[bytes], object],
        shut_down: Callable[[], str],
    ) -> None:
        """`shut_down` removes the sandbox, and returns what the server printed as errors."""
        self._send = send
        self._shut_down = shut_down
        self._buffer = bytearray()
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # b"" marks the end.
        self._close_lock = threading.Lock()
        self._error_output: str | None = None
        threading.Thread(target=self._read_stream, args=(chunks,), daemon=True).start()

    def _read_stream(self, chunks: Iterator[bytes]) -> None:
        try:
            with contextlib.suppress(Exception):  # However the stream broke, it has ended.
                for chunk in chunks:
                    self._chunks.put(chunk)
        finally:
            self._chunks.put(b"")

    def exchange(self, request: bytes, seconds: float) -> Any:
        """Send a request, and return the reply's value or its bytes."""
        try:
            self._send(request)
        except (OSError, ValueError):
            raise self._close_with_error("ended unexpectedly") from None
        header_size, data_size = _SIZES.unpack(self._receive(_SIZES.size, seconds))
        header = json.loads(self._receive(header_size, seconds))
        data = self._receive(data_size, seconds)
        if "error" in header:
            raise SandboxError(f"The sandbox could not do its work: {header['error']}")
        if "bytes" in header:
            return data
        return header["value"]

    def _receive(self, size: int, seconds: float) -> bytes:
        while len(self._buffer) < size:
            try:
                chunk = self._chunks.get(timeout=seconds)
            except queue.Empty:
                raise self._close_with_error("stopped answering") from None
            if not chunk:
                self._chunks.put(b"")  # For the next reader.
                raise self._close_with_error("ended unexpectedly")
            self._buffer += chunk
        received = bytes(self._buffer[:size])
        del self._buffer[:size]
        return received

    def _close_with_error(self, what_happened: str) -> SandboxError:
        error_output = self.close()
        return SandboxError(f"The sandbox {what_happened}. {error_output[-2000:]}".strip())

    def close(self) -> str:
        """Remove the sandbox, once, and return what the server printed as errors."""
        with self._close_lock:
            if self._error_output is None:
                self._chunks.put(b"")
                self._error_output = self._shut_down()
            return self._error_output


def process_channel(
    argv: Sequence[str], after_exit: Callable[[], None], fds: Sequence[int] = ()
) -> Channel:
    """Start a local program and return a channel to it.

    The server exits when its input closes, which also happens if this process is killed.
    """
    # A file, since reading a pipe to its end would wait for any process that still holds it.
    errors = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the channel
    process = subprocess.Popen(
        argv,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        env={},
        start_new_session=True,
        pass_fds=fds,
    )
    stdin = process.stdin
    stdout = process.stdout
    assert stdin is not None
    assert stdout is not None

    def chunks() -> Iterator[bytes]:
        with stdout:
            while chunk := os.read(stdout.fileno(), 2**20):
                yield chunk

    def send(data: bytes) -> None:
        stdin.write(data)
        stdin.flush()

    def shut_down() -> str:
        with contextlib.suppress(OSError):
            stdin.close()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        after_exit()
        with errors:
            errors.seek(0)
            return errors.read(2**16).decode(errors="replace")

    return Channel(chunks(), send, shut_down)


class _FileHeader(NamedTuple):
    """Describes one file in the bytes of a `put` request."""

    path: str
    mode: str
    size: int
    mtime: int | None = None
    sha: str | None = None
    """Given only for a file of the loaded tree."""


class SandboxClient:
    """Implements `Sandbox` as requests to an exec server."""

    def __init__(
        self,
        channel: Channel,
        layout: Layout,
        options: SandboxOptions,
        *,
        uid: int | None = None,
        limit_processes: bool = False,
        temporary_root: bool = False,
    ) -> None:
        """Send the server its source and its configuration, and wait until it is ready.

        The server switches to `uid`, if one is given. With `limit_processes`, it also has the
        kernel limit that user's processes. A `temporary_root` is a folder of the host: the server
        takes it for the only writable folder, and removes it when it exits.
        """
        self.layout = layout
        self.options = options
        self.closed = False
        self._channel = channel
        self._lock = threading.Lock()
        self._loaded = Tree()
        self._variables = {**_base_variables(layout), **options.variables}

        writable = [layout.root]
        if not temporary_root:
            # Docker and Podman add /dev/mqueue, and Podman the last two.
            writable += ["/tmp", "/dev/shm", "/dev/mqueue", "/run/lock", "/var/tmp"]
        config = {
            "root": layout.root,
            "writable": writable,
            "memory": options.memory,
            "processes": options.processes,
            "uid": uid,
            "limit_processes": limit_processes,
            "remove_root": temporary_root,
        }
        sources = [
            (f"{INSIDE_PACKAGE}.{name}", inside_source(INSIDE_PACKAGE, name))
            for name in _SERVER_MODULES
        ]
        first_line = json.dumps([sources, config]).encode() + b"\n"
        server_time = channel.exchange(first_line, _GRACE_SECONDS)
        # By the sandbox's own clock, and early enough that anything written later is newer.
        self._first_load_mtime = int(server_time) - 2

    def _call(self, name: str, data: bytes = b"", **arguments: Any) -> Any:
        header = json.dumps([name, arguments]).encode()
        request = _SIZES.pack(len(header), len(data)) + header + data
        seconds = arguments.get("seconds", 0) + _GRACE_SECONDS
        with self._lock:
            try:
                return self._channel.exchange(request, seconds)
            except KeyboardInterrupt:
                self.close()  # The next reply would answer the wrong request.
                raise

    def _command(
        self, argv: Sequence[str], variables: Mapping[str, str] | None, merge: bool, limit: int
    ) -> dict[str, Any]:
        return {
            "argv": list(argv),
            "variables": {**self._variables, **(variables or {})},
            "merge_output": merge,
            "output_limit": limit,
        }

    def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        stdin: bytes = b"",
        variables: Mapping[str, str] | None = None,
        merge_output: bool = False,
        output_limit: int = OUTPUT_LIMIT,
        meanwhile: Callable[[], None] | None = None,
    ) -> CommandResult:
        command = self._command(argv, variables, merge_output, output_limit)
        if meanwhile is None:
            result = CommandResult(**self._call("run", stdin, command=command, seconds=timeout))
        else:
            result = self._wait(self._call("launch", stdin, command=command), timeout, meanwhile)
        # Only the program's name: its arguments may be a hidden check, or hold a secret.
        program = posixpath.basename(argv[0])
        logger.debug("%s %s after %.2f s", program, result.ending, result.seconds)
        return result

    def _wait(self, job: int, timeout: float, meanwhile: Callable[[], None]) -> CommandResult:
        deadline = time.monotonic() + timeout
        while True:
            left = deadline - time.monotonic()
            seconds = max(min(left, _PAUSE_SECONDS), 0)
            is_last = left <= _PAUSE_SECONDS
            fields = self._call("wait", job_id=job, seconds=seconds, is_time_limit=is_last)
            if fields is not None:
                return CommandResult(**fields)
            meanwhile()

    def start(
        self,
        argv: Sequence[str],
        variables: Mapping[str, str] | None = None,
        *,
        merge_output: bool = False,
    ) -> int:
        command = self._command(argv, variables, merge_output, OUTPUT_LIMIT)
        return int(self._call("start", command=command))

    def poll(self, job: int) -> CommandResult:
        return CommandResult(**self._call("poll", job_id=job))

    def has_ended(self, job: int) -> bool:
        return bool(self._call("has_ended", job_id=job))

    def ask(self, job: int, question: Any, timeout: float) -> Any:
        line = json.dumps(question).encode() + b"\n"
        answer = self._call("ask", line, job_id=job, seconds=timeout)
        if answer is not None:
            return json.loads(answer)
        state = self.poll(job)
        self.stop(job)
        if state.exit_code is None or state.limit:
            raise NoAnswer(f"no answer within the limit on {state.limit or 'time'}")
        raise SandboxError(
            f"One of proofmill's programs {state.ending}. {state.stderr[-2000:]}".strip()
        )

    def stop(self, job: int) -> CommandResult:
        return CommandResult(**self._call("stop", job_id=job))

    def listen(self) -> int:
        return int(self._call("listen"))

    def relay(self, port: int, chunks: list[Chunk]) -> tuple[int, list[Chunk]]:
        accepted, incoming = self._call("relay", port=port, chunks=chunks)
        return accepted, incoming

    def stop_listening(self, port: int) -> None:
        self._call("stop_listening", port=port)

    def load(self, tree: Tree, *, content_times: bool = False) -> None:
        tree = tree.without_bytecode()
        differing = self._loaded.differences(tree)
        logger.debug("Loading a tree that differs in %d files", len(differing))
        removed = [path for path in differing if path not in tree]
        if removed:
            self._call("remove", paths=removed)

        headers: list[_FileHeader] = []
        batch = bytearray()
        for path in differing:
            entry = tree.get(path)
            if entry is None:
                continue
            data = entry.fetch()
            mtime = self._mtime_for(entry, content_times)
            headers.append(_FileHeader(path, entry.mode, len(data), mtime, entry.sha))
            batch += data
            if len(batch) > _BATCH_BYTES:
                self._call("put", bytes(batch), headers=headers)
                headers = []
                batch = bytearray()
        self._call("put", bytes(batch), headers=headers)
        self._call("end_load")
        self._loaded = tree

    def _mtime_for(self, entry: Entry, content_times: bool) -> int | None:
        """Return the modification time to give a loaded file, or None for the present time."""
        if content_times:
            return 2**29 + int(entry.sha[:8], 16) % 2**30
        if not self._loaded:
            return self._first_load_mtime
        return None

    def write(self, path: str, data: bytes) -> None:
        self._call("put", data, headers=[_FileHeader(path, FILE, len(data))])

    def read(self, path: str, limit: int = READ_LIMIT, *, start: int = 0) -> bytes | None:
        data: bytes | None = self._call("read", path=path, limit=limit, start=start)
        return data

    def scan(self, pruned: Sequence[str], limit: int, *, by_times: bool = False) -> Listing:
        # The server sends only what differs from the loaded tree.
        differing, gone = self._call("scan", pruned=list(pruned), limit=limit, by_times=by_times)
        listing: Listing = {path: (entry.mode, entry.sha) for path, entry in self._loaded.items()}
        for path in gone:
            del listing[path]
        for path, (mode, sha) in differing.items():
            listing[path] = (mode, sha)
        return listing

    def mark(self) -> None:
        self._call("mark")

    def altered(self) -> list[str]:
        return list(self._call("altered"))

    def watch_files(self) -> None:
        self._call("watch_files")

    def file_use(self) -> FileUse | None:
        found = self._call("file_use")
        if found is None:
            return None
        return FileUse(*found)

    def halt(self) -> None:
        self._call("halt")

    def reset(self) -> bool:
        return bool(self._call("reset"))

    def close(self) -> None:
        self.closed = True
        self._channel.close()


def _base_variables(layout: Layout) -> dict[str, str]:
    """Return the variables that every command gets. None comes from the caller's environment."""
    return {
        "PATH": f"{layout.own}/site/bin:{layout.env}/venv/bin:{layout.system_path}",
        "HOME": f"{layout.root}/home",
        "TMPDIR": layout.tmp,
        "USER": "sandbox",
        "SHELL": "/bin/bash",
        "LANG": "C.UTF-8",
        "VIRTUAL_ENV": f"{layout.env}/venv",
        "PROOFMILL_SITE": f"{layout.own}/site",
        "PYTHONUNBUFFERED": "1",
        "DO_NOT_TRACK": "1",
    }
