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
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from importlib import resources
from typing import Any

from proofmill.sandbox.exec.protocol import (
    OUTPUT_LIMIT,
    CommandResult,
    Layout,
    NoAnswer,
    SandboxError,
    SandboxOptions,
)
from proofmill.sandbox.git.tree import FILE, Tree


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


# The host's side of the resident process: the one `Sandbox` that every back end hands out.

_GRACE_SECONDS = 120
_BATCH_BYTES = 8 * 2**20
_SHA1_DIGITS = 40
_INSIDE = "proofmill.sandbox.exec.inside"

# The resident's source arrives as its first line of input, so no image has to hold it.
BOOTSTRAP = """\
import json, sys, types
sources, setup = json.loads(sys.stdin.buffer.readline())
for name, source in sources:
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name, "exec"), vars(module))
module.main(setup)
"""


def resident_argv(layout: Layout) -> list[str]:
    return [layout.python, "-I", "-S", "-B", "-X", "utf8", "-c", BOOTSTRAP]


@cache
def inside_source(package: str, module: str) -> str:
    return resources.files(package).joinpath(f"{module}.py").read_text("utf-8")


class SandboxClient:
    def __init__(
        self, channel: Channel, layout: Layout, options: SandboxOptions, **setup: Any
    ) -> None:
        self.layout = layout
        self.closed = False
        self._channel = channel
        self._lock = threading.Lock()
        self._loaded = Tree()
        self._variables = {**_base_variables(layout), **options.variables}
        modules = ("jobs", "files", "exec_server")
        sources = [(f"{_INSIDE}.{name}", inside_source(_INSIDE, name)) for name in modules]
        defaults = {
            "root": layout.root,
            "writable": [layout.root, "/tmp", "/dev/shm"],
            "memory": options.memory,
            "processes": options.processes,
            "uid": None,
            "limit_processes": False,
            "remove_root": False,
        }
        greeting = json.dumps([sources, defaults | setup]).encode() + b"\n"
        # By the sandbox's own clock, and early enough that anything written later is newer.
        self._birth = int(channel.exchange(greeting, _GRACE_SECONDS)) - 2

    def _call(self, name: str, data: bytes = b"", **arguments: Any) -> Any:
        header = json.dumps([name, arguments]).encode()
        request = struct.pack(">II", len(header), len(data)) + header + data
        with self._lock:
            try:
                return self._channel.exchange(request, arguments.get("seconds", 0) + _GRACE_SECONDS)
            except KeyboardInterrupt:
                self.close()  # What it said next would answer the wrong request.
                raise

    def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        stdin: bytes = b"",
        variables: Mapping[str, str] | None = None,
        merge_output: bool = False,
        output_limit: int = OUTPUT_LIMIT,
    ) -> CommandResult:
        command = self._command(argv, variables, merge_output, output_limit)
        return CommandResult(**self._call("run", stdin, seconds=timeout, **command))

    def start(
        self,
        argv: Sequence[str],
        variables: Mapping[str, str] | None = None,
        *,
        merge_output: bool = False,
    ) -> int:
        return int(
            self._call("start", **self._command(argv, variables, merge_output, OUTPUT_LIMIT))
        )

    def _command(
        self, argv: Sequence[str], variables: Mapping[str, str] | None, merge: bool, limit: int
    ) -> dict[str, Any]:
        merged = {**self._variables, **(variables or {})}
        return {"argv": list(argv), "variables": merged, "merge": merge, "limit": limit}

    def poll(self, job: int) -> CommandResult:
        return CommandResult(**self._call("poll", job=job))

    def ask(self, job: int, question: Any, timeout: float) -> Any:
        answer = self._call("ask", json.dumps(question).encode() + b"\n", job=job, seconds=timeout)
        if answer is None:
            state = self.poll(job)
            self.stop(job)
            if state.exit_code is None or state.limit:
                raise NoAnswer(f"no answer within the limit on {state.limit or 'time'}")
            raise SandboxError(f"A program of ours {state.ending}. {state.stderr[-2000:]}".strip())
        return json.loads(answer)

    def stop(self, job: int) -> CommandResult:
        return CommandResult(**self._call("stop", job=job))

    def load(self, tree: Tree, *, content_times: bool = False, as_new: bool = False) -> None:
        mtime = self._birth if as_new or not self._loaded else None
        differing = self._loaded.differences(tree)
        removed = [path for path in differing if path not in tree]
        files: list[tuple[str, str, int, int | None, str]] = []
        batch = bytearray()
        for path in differing:
            if entry := tree.get(path):
                data = entry.fetch()
                if content_times:
                    mtime = 2**29 + int(entry.sha[:8], 16) % 2**30
                files.append((path, entry.mode, len(data), mtime, entry.sha))
                batch += data
            if len(batch) > _BATCH_BYTES:
                self._call("put", bytes(batch), files=files, removed=removed)
                files, removed, batch = [], [], bytearray()
        self._call("put", bytes(batch), files=files, removed=removed)
        self._call("end_load", to_put_in_order=[p for p in differing if as_new and p in tree])
        self._loaded = tree

    def write(self, path: str, data: bytes) -> None:
        self._call("put", data, files=[(path, FILE, len(data), None, None)], removed=[])

    def read(self, path: str, limit: int = 64 * 2**20) -> bytes | None:
        data: bytes | None = self._call("read", path=path, limit=limit)
        return data

    def scan(
        self, pruned: Sequence[str], limit: int, *, by_times: bool = False
    ) -> dict[str, tuple[str, str | None]]:
        listing: dict[str, tuple[str, str | None]]
        listing = {path: (entry.mode, entry.sha) for path, entry in self._loaded.items()}
        # The resident's ids are SHA-1, and a repository's may not be.
        is_comparable = all(len(sha or "") == _SHA1_DIGITS for _, sha in listing.values())
        by_times = by_times and is_comparable
        differing, gone = self._call("scan", pruned=list(pruned), limit=limit, by_times=by_times)
        for path in gone:
            del listing[path]
        return listing | {path: (mode, sha) for path, (mode, sha) in differing.items()}

    def mark(self) -> None:
        self._call("mark")

    def altered(self) -> list[str]:
        return list(self._call("altered"))

    def halt(self) -> None:
        self._call("halt")

    def reset(self) -> bool:
        return bool(self._call("reset"))

    def close(self) -> None:
        self.closed = True
        self._channel.close()


def _base_variables(layout: Layout) -> dict[str, str]:
    return {
        "PATH": f"{layout.own}/site/bin:{layout.env}/venv/bin:{layout.system_path}",
        "HOME": f"{layout.root}/home",
        "TMPDIR": layout.tmp,
        "USER": "sandbox",
        "LANG": "C.UTF-8",
        "VIRTUAL_ENV": f"{layout.env}/venv",
        "PROOFMILL_SITE": f"{layout.own}/site",
        "PYTHONUNBUFFERED": "1",
        "DO_NOT_TRACK": "1",
    }
