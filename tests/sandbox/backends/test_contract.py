"""The one contract that every back end keeps."""

import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path

import docker.utils.socket
import pytest

from proofmill.sandbox.backends.registry import BACKENDS, open_backend
from proofmill.sandbox.exec.protocol import NoAnswer, SandboxError, SandboxOptions
from proofmill.sandbox.exec.tunnel import open_tunnel
from proofmill.sandbox.git.tree import EXECUTABLE, LINK, Entry, Tree
from support.backends import ISOLATED, require, use_podman

PODMAN = pytest.param("podman", marks=pytest.mark.thorough)
isolated = pytest.mark.parametrize("backend", [*ISOLATED, PODMAN], indirect=True)
engines = pytest.mark.parametrize("backend", ["docker", PODMAN], indirect=True)


@pytest.fixture(params=[*BACKENDS, PODMAN])
def backend(request, monkeypatch):
    name = use_podman(monkeypatch) if request.param == "podman" else require(request.param)
    with closing(open_backend(name, print)) as backend:
        yield backend


@pytest.fixture
def sandbox(backend):
    return backend.open(SandboxOptions(memory=256 * 2**20, processes=128))


def sh(sandbox, script, timeout=60, **options):
    return sandbox.run(["sh", "-c", script], timeout=timeout, **options)


def python(sandbox, code, **options):
    return sandbox.run([sandbox.layout.python, "-c", code], timeout=60, **options)


def running(marker):
    """Whether any process on this machine, in a container or not, has the marker as an argument."""
    return subprocess.run(["pgrep", "-f", marker], capture_output=True).returncode == 0


def eventually(condition):
    for _ in range(300):
        if condition():
            return True
        time.sleep(0.1)
    return False


def sleeper():
    return f"sleep 600.{uuid.uuid4().int % 10**9}"


def test_commands(sandbox):
    done = sh(sandbox, "cat; echo oops >&2; exit 3", stdin=b"hello")
    assert (done.exit_code, done.stdout, done.stderr, done.limit) == (3, "hello", "oops\n", None)
    assert sh(sandbox, "echo a; echo b >&2; echo c", merge_output=True).stdout == "a\nb\nc\n"
    assert sh(sandbox, "echo $WORD", variables={"WORD": "a b"}).stdout == "a b\n"
    assert sh(sandbox, "cat").ok, "a command that reads its input finds it closed"
    assert sh(sandbox, "wc -c", stdin=b"x" * 5_000_000).stdout.strip() == "5000000"
    assert sh(sandbox, "true", stdin=b"x" * 5_000_000).ok
    assert sh(sandbox, r"printf 'a\377b'").stdout == "a\ufffdb"
    missing = sandbox.run(["no-such-program"], timeout=60)
    assert (missing.exit_code, missing.program_missing) == (127, True)
    assert sh(sandbox, "kill -9 $$").ending == "was killed by signal 9"


def test_deadline_keeps_output_and_kills_a_command_that_ignores_signals(sandbox):
    sleep = sleeper()
    done = sh(sandbox, f"trap '' TERM INT; echo started; {sleep}", timeout=1)
    assert (done.limit, done.stdout, done.ok) == ("time", "started\n", False)
    assert not running(sleep)
    assert sh(sandbox, "true").ok


def test_children_are_killed_even_if_they_hold_the_pipes_or_leave_the_session(sandbox):
    sleep = sleeper()
    done = sh(sandbox, f"{sleep} & setsid {sleep} & (setsid {sleep} &); sleep 0.2; echo done")
    assert (done.ok, done.stdout) == (True, "done\n")
    assert not running(sleep)


def test_a_flood_keeps_head_and_tail(sandbox):
    done = sh(
        sandbox, "echo first; head -c 1000000000 /dev/zero; echo last", 300, output_limit=1000
    )
    assert done.ok
    assert done.truncated
    assert done.stdout.startswith("first\n")
    assert done.stdout.endswith("last\n")
    assert "999999011 bytes left out" in done.stdout
    assert len(done.stdout) < 1100


def test_memory_limit(sandbox):
    hog = "import time\nheld = []\nwhile True: held.append(b'x' * 2**23); time.sleep(0.01)"
    assert python(sandbox, hog).limit == "memory"
    assert sh(sandbox, "true").ok


def test_limits_hold_for_a_job_that_is_asked_about_without_pause(sandbox):
    hog = "import time; held = b'x' * 300 * 2**20; time.sleep(5)"
    job = sandbox.start([sandbox.layout.python, "-c", hog])
    while not sandbox.has_ended(job):
        time.sleep(0.01)
    assert sandbox.stop(job).limit == "memory"


def test_process_limit(sandbox):
    sleep = sleeper()
    assert sh(sandbox, f"for i in $(seq 150); do {sleep} & done; wait").limit == "processes"
    assert not running(sleep)


@isolated
def test_forking_without_end(sandbox):
    bomb = "import os\nwhile True:\n try: os.fork()\n except OSError: pass"
    assert python(sandbox, bomb).limit in ("processes", "memory")
    assert sh(sandbox, "echo alive").stdout == "alive\n"


def test_files(sandbox):
    tree = Tree().overlay(
        {
            "é b/a.txt": "one",
            "run": Entry.of(b"#!/bin/sh\necho ran", EXECUTABLE),
            "link": Entry.of("é b/a.txt".encode(), LINK),
        }
    )
    sandbox.load(tree)
    assert sh(sandbox, "./run; cat link").stdout == "ran\none"
    assert sandbox.scan([], 100) == {path: (entry.mode, entry.sha) for path, entry in tree.items()}

    sandbox.load(tree.overlay({"é b": "now a file", "link": None}))
    assert sandbox.read("é b") == b"now a file"
    assert sandbox.read("é b", limit=4, start=6) == b"file"
    assert sandbox.read("link") is None
    assert sandbox.read("run", limit=3) is None
    sh(sandbox, "mkfifo pipe")
    assert sandbox.read("pipe") is None


def test_reset_removes_what_is_new_and_notices_a_disguised_edit(sandbox):
    sandbox.load(Tree().overlay({"kept": "one"}))
    sandbox.mark()
    sleep = sleeper()
    sandbox.start(sleep.split())
    sh(sandbox, "mkdir -p a/b; touch a/b/c ~/d $TMPDIR/e; chmod 0 a/b a")
    assert sandbox.reset()
    assert sh(sandbox, "find . ~ $TMPDIR -type f").stdout == "./kept\n"
    assert not running(sleep)

    sh(sandbox, "sleep 0.05; cp -p kept ~/old; printf two > kept; touch -r ~/old kept")
    assert sandbox.altered() == ["kept"]
    assert not sandbox.reset()


def test_halt_ends_every_process(sandbox):
    marker = sleeper()
    sandbox.start(["sh", "-c", f"setsid {marker} & wait"])
    assert eventually(lambda: running(marker))

    sandbox.halt()

    assert not running(marker)


def test_background_jobs(sandbox):
    job = sandbox.start(["sh", "-c", 'while read -r line; do echo "[$line]"; done'])
    assert sh(sandbox, "true").ok
    assert sandbox.ask(job, {"a": 1}, 60) == [{"a": 1}]
    assert sandbox.poll(job).exit_code is None
    assert sandbox.stop(job).exit_code == -15

    with pytest.raises(NoAnswer):
        sandbox.ask(sandbox.start(["sleep", "600"]), 1, 0.2)
    with pytest.raises(SandboxError, match="status 4"):
        sandbox.ask(sandbox.start(["sh", "-c", "read -r line; exit 4"]), 1, 60)


def test_a_closed_sandbox_is_an_error_and_not_a_failed_command(backend, sandbox):
    sleep = sleeper()
    sandbox.start(sleep.split())
    backend.close()
    assert eventually(lambda: not running(sleep))
    with pytest.raises(SandboxError):
        sh(sandbox, "true")
    with pytest.raises(SandboxError):
        backend.open(SandboxOptions())


@pytest.mark.parametrize("backend", ["docker"], indirect=True)
def test_closing_waits_for_the_thread_that_reads_the_stream(backend, monkeypatch):
    """Otherwise it polls a descriptor that by then belongs to some other pipe."""
    was_closed = []
    read = docker.utils.socket.read

    def slow_read(stream, size):
        time.sleep(0.2)
        was_closed.append(stream.closed)
        return read(stream, size)

    monkeypatch.setattr(docker.utils.socket, "read", slow_read)
    backend.open(SandboxOptions()).close()
    time.sleep(0.5)
    assert was_closed
    assert not any(was_closed)


def test_nothing_outlives_a_killed_host(backend):
    sleep = sleeper()
    host = (
        "import sys\n"
        "from proofmill.sandbox.backends.registry import open_backend\n"
        "from proofmill.sandbox.exec.protocol import SandboxOptions\n"
        f"sandbox = open_backend({backend.name!r}, print).open(SandboxOptions())\n"
        "sandbox.run(sys.stdin.read().split(), timeout=600)\n"
    )
    with subprocess.Popen([sys.executable, "-c", host], stdin=subprocess.PIPE) as process:
        process.stdin.write(sleep.encode())
        process.stdin.close()
        assert eventually(lambda: running(sleep))
        process.kill()
    assert eventually(lambda: not running(sleep))


def test_no_variable_of_the_caller_gets_in(backend, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hunter2")
    assert "hunter2" not in sh(backend.open(SandboxOptions()), "env").output


@isolated
def test_no_host_files_no_root_and_a_read_only_system(sandbox, tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    for path in (tmp_path / "secret", Path(__file__).resolve()):
        assert not sh(sandbox, f"test -e {path}").ok
    assert not sh(sandbox, "cat /etc/shadow").ok
    assert int(sh(sandbox, "id -u").stdout) != 0
    assert "CapEff:\t0000000000000000" in sh(sandbox, "cat /proc/self/status").stdout
    assert not sh(sandbox, "touch /usr/x || touch /x || touch /etc/x || touch /dev/x").ok
    assert not sh(sandbox, f"grep -a pytest /proc/{os.getpid()}/cmdline").ok


@isolated
def test_no_file_outlasts_a_reset_wherever_it_was_written(sandbox):
    sandbox.mark()
    folders = r"find / \( -path /proc -o -path /sys -o -path /usr \) -prune -o -type d -writable"
    written = sh(sandbox, f"{folders} -exec touch {{}}/left ';' -printf '%p/left '").stdout
    assert "/tmp/left" in written.split()
    assert sandbox.reset()
    assert sh(sandbox, f"ls {written}").stdout == ""


@engines
def test_a_command_in_a_service_has_no_status_until_it_ends(backend, sandbox):
    service = backend.start_sidecar(sandbox, backend.identity(), ["sleep", "600"], {})
    assert service.run("sleep 0.3; exit 3", 60).exit_code == 3
    assert service.run("sleep 600", 0.1).limit == "time"
    assert service.poll().exit_code is None

    dying = backend.start_sidecar(sandbox, backend.identity(), ["sh", "-c", "echo no; exit 7"], {})
    assert eventually(lambda: dying.poll().exit_code is not None)
    assert (dying.poll().exit_code, dying.poll().stdout) == (7, "no\n")


def test_commands_are_told_of_a_shell(sandbox):
    code = "import os, subprocess; subprocess.run([os.environ['SHELL'], '-c', 'echo hi'])"
    assert python(sandbox, code).stdout == "hi\n"


@isolated
def test_no_network(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        done = python(sandbox, f"import socket; socket.create_connection(('127.0.0.1', {port}))")
    assert "ConnectionRefusedError" in done.stderr
    assert sh(sandbox, "tail -n +2 /proc/net/route").stdout == ""
    # DNS libraries read this before any query, and tests that never make one would fail.
    assert sh(sandbox, "grep ^nameserver /etc/resolv.conf").ok


@isolated
def test_code_cannot_end_the_exec_server_or_speak_for_it(sandbox):
    done = sh(sandbox, "kill -9 1; kill -STOP 1; kill -INT 1; kill -TERM 1; echo x > /proc/1/fd/1")
    assert "denied" in done.stderr
    assert sh(sandbox, "echo alive").stdout == "alive\n"


@isolated
def test_an_app_and_its_browser_share_a_loopback_and_nothing_else(backend):
    browser = backend.open(SandboxOptions(browser=True))
    app = backend.open(SandboxOptions(network_of=browser))
    app.write("page", b"served")
    app.start([app.layout.python, "-m", "http.server", "8123", "--bind", "127.0.0.1"])
    fetch = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:8123/page').read())"
    assert eventually(lambda: python(browser, fetch).stdout == "b'served'\n")
    assert browser.read("page") is None
    assert "8123" not in sh(browser, "cat /proc/[0-9]*/cmdline").stdout
    assert not python(backend.open(SandboxOptions()), fetch).ok


TUNNEL_CLIENT = """
import os, socket, sys
address, size = ("127.0.0.1", int(sys.argv[1])), 3 * 2**20
sent = {socket.create_connection(address): os.urandom(size) for _ in range(3)}
for connection, data in sent.items():
    connection.sendall(data)
print([connection.makefile("rb").read() == data[::-1] for connection, data in sent.items()])
"""


def test_a_tunnel_carries_connections_to_the_host_with_no_network(sandbox):
    def reverse(connection):
        with connection.makefile("rb") as stream:
            connection.sendall(stream.read(3 * 2**20)[::-1])

    with open_tunnel(sandbox, reverse) as port:
        argv = [sandbox.layout.python, "-c", TUNNEL_CLIENT, str(port)]
        job = sandbox.start(argv)
        assert eventually(lambda: sandbox.has_ended(job))
        assert sandbox.stop(job).output == "[True, True, True]\n"
    assert "ConnectionRefusedError" in sandbox.run(argv, timeout=60).stderr
