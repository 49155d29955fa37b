"""A repeated check is run by a process that was started ahead, and nothing but its time shows."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from proofmill.harness import standby
from proofmill.harness.cli import standby_process
from proofmill.sandbox import cache
from support.backends import ISOLATED, quickest, require
from support.hooks import run_hook, start_event, stop_event
from support.repos import PROOFMILL, make_repo, proofmill, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")

FILES = {
    "cart.py": "def total(prices: list[int]) -> int:\n    return sum(prices)\n",
    "test_cart.py": "from cart import total\n\n\ndef test_total():\n    assert total([1, 2]) > 2\n",
}
HANGS = "import time\n\ntime.sleep(600)\n"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """Its home has the usual one's environments, and standby processes of its own."""
    shared = [cache.folder(name) for name in ("environments", "installed", "images", "locks")]
    with tempfile.TemporaryDirectory() as home:  # The path of a socket has to be short.
        for folder in (*shared, cache.home() / "leases"):
            Path(home, folder.name).symlink_to(folder)
        monkeypatch.setenv("PROOFMILL_SANDBOX", quickest())
        monkeypatch.setenv("PROOFMILL_HOME", home)
        monkeypatch.setenv("PROOFMILL_STANDBY", "120")
        monkeypatch.setenv("MARK_OF_THE_TEST", home)
        yield make_repo(tmp_path / "repo", FILES)
        standby.stop_all()


def standby_pids():
    mark = f"MARK_OF_THE_TEST={os.environ['MARK_OF_THE_TEST']}".encode()
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            is_standby = b"standby_process" in (folder / "cmdline").read_bytes()
            if is_standby and mark in (folder / "environ").read_bytes().split(b"\0"):
                found.add(int(folder.name))
        except OSError:
            continue
    return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def edit(repo, expression):
    write(repo, {"cart.py": FILES["cart.py"].replace("sum(prices)", expression)})


def verdict(repo):
    done = proofmill(repo, "check", "--json")
    result = json.loads(done.stdout)
    return done.returncode, result["checks"], [each["message"] for each in result["findings"]]


def start_standby(repo):
    """Return the verdicts of the two checks that it takes, and its process id."""
    edit(repo, "sum(prices) + 0")
    passing = verdict(repo)
    assert not standby_pids()
    edit(repo, "max(prices)")
    failing = verdict(repo)
    (pid,) = standby_pids()
    return passing, failing, pid


def assert_served_as_cold(repo):
    passing, failing, pid = start_standby(repo)
    assert (passing[0], failing[0]) == (0, 1)

    for expression, cold in (("sum(prices) + 0", passing), ("max(prices)", failing)):
        edit(repo, expression)
        assert verdict(repo) == cold
        wait_until(lambda: pid not in standby_pids())  # noqa: B023 - each serves one command
        (pid,) = standby_pids()

    assert "Standby processes stopped: 1." in proofmill(repo, "clean", "--dry-run").stdout
    wait_until(lambda: not standby_pids())


def test_a_repeated_check_gets_the_same_verdicts_until_clean_stops_the_process(repo):
    assert_served_as_cold(repo)


@pytest.mark.thorough
@pytest.mark.parametrize("sandbox", ISOLATED)
def test_the_same_in_each_sandbox(repo, monkeypatch, sandbox):
    monkeypatch.setenv("PROOFMILL_SANDBOX", require(sandbox))
    assert_served_as_cold(repo)


@pytest.mark.thorough
def test_the_hook_is_served_with_its_input(repo):
    run_hook(repo, "claude", start_event("claude", repo))
    for number in range(2):
        edit(repo, f"sum(prices) + {number} * 0")
        assert "decision" not in run_hook(repo, "claude", stop_event("claude", repo))[0]
    (pid,) = standby_pids()

    edit(repo, "max(prices)")
    answer, _ = run_hook(repo, "claude", stop_event("claude", repo))

    assert answer["decision"] == "block"
    wait_until(lambda: pid not in standby_pids())


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("target", "number", "code"),
    [("caller", signal.SIGINT, 130), ("caller", signal.SIGKILL, -9), ("it", signal.SIGKILL, 4)],
)
def test_a_signal_ends_both_and_gives_no_pass(repo, target, number, code):
    *_, pid = start_standby(repo)
    write(repo, {"cart.py": HANGS})
    with subprocess.Popen(
        [PROOFMILL, "check", "--json"], cwd=repo, env=os.environ, stderr=subprocess.PIPE, text=True
    ) as caller:
        assert any("mypy" in line for line in caller.stderr)
        os.kill(pid if target == "it" else caller.pid, number)

        assert caller.wait(60) == code
        caller.stderr.read()  # Nothing holds it open.
    wait_until(lambda: pid not in standby_pids())


@pytest.mark.thorough
def test_it_ends_when_its_socket_is_gone_or_its_time_is_up(repo, monkeypatch):
    start_standby(repo)
    (address,) = standby.addresses()
    address.unlink()
    wait_until(lambda: not standby_pids())

    monkeypatch.setenv("PROOFMILL_STANDBY", "1")
    standby_process._start(address, {"args": ["check"], "backend": quickest(), "sandboxes": []})
    assert standby.addresses()
    wait_until(lambda: not standby.addresses())
    wait_until(lambda: not standby_pids())


def test_only_the_very_same_command_has_the_same_address(tmp_path, monkeypatch):
    seen = [standby.address_of(["check"]), standby.address_of(["check", "--accept-all"])]
    monkeypatch.setenv("OLDPWD", "/elsewhere")
    assert standby.address_of(["check"]) == seen[0]
    monkeypatch.setenv("GIT_INDEX_FILE", "other")
    seen.append(standby.address_of(["check"]))
    monkeypatch.chdir(tmp_path)
    seen.append(standby.address_of(["check"]))

    assert len(set(seen)) == 4


@pytest.mark.parametrize(
    ("args", "seconds", "expected"),
    [
        (["check", "--staged"], "", True),
        (["hook", "--agent", "codex"], "60", True),
        (["check"], "0", False),
        (["check", "--plan", "/dev/fd/63"], "", False),
        (["hook", "install"], "", False),
        (["run", "spec.md"], "", False),
    ],
)
def test_which_commands_can_stand_by(monkeypatch, args, seconds, expected):
    monkeypatch.setenv("PROOFMILL_STANDBY", seconds)
    assert standby.can_stand_by(args) is expected


def test_the_socket_of_a_killed_process_is_removed(repo):
    address = standby.address_of(["check"])
    standby.is_repeated(address)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(address))

    assert standby.hand_over(address) is None
    assert not address.exists()


@pytest.mark.thorough
@pytest.mark.parametrize("stream", standby.STREAMS)
def test_a_caller_with_a_closed_stream_runs_the_command_itself(repo, stream):
    *_, pid = start_standby(repo)

    done = subprocess.run(
        [PROOFMILL, "check", "--json"],
        cwd=repo,
        env=os.environ,
        capture_output=True,
        preexec_fn=lambda: os.close(stream),
    )

    assert done.returncode == 1
    assert standby_pids() == {pid}


def test_code_that_was_replaced_meanwhile_is_noticed():
    assert standby_process._has_newer_code(0)
    assert not standby_process._has_newer_code(time.time())


def test_a_bad_time_is_refused(repo):
    done = proofmill(repo, "check", env={"PROOFMILL_STANDBY": "10m"})

    assert done.returncode == 2
    assert "PROOFMILL_STANDBY takes a number of seconds" in done.stderr
