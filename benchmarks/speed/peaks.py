"""The peak resident memory of a command and its Python workers, as Linux records it."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# The kernel keeps each peak, so a look can miss only what a process takes in its last moment.
_SECONDS_BETWEEN_LOOKS = 0.02


@dataclass(frozen=True)
class Peaks:
    """In MB."""

    main: float
    total: float
    printed: str


def peaks_of(argv: Sequence[str | Path], cwd: Path, status: int = 0) -> Peaks:
    peaks: dict[int, float] = {}
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        with subprocess.Popen(argv, cwd=cwd, stdout=stdout, stderr=stderr) as process:
            while process.poll() is None:
                for pid in (process.pid, *_workers_of(process.pid)):
                    peaks[pid] = _peak_of(pid) or peaks.get(pid, 0)
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode != status:
            sys.exit(f"{argv[1]} exited with {process.returncode}:\n{stderr.read()[-2000:]}")
        return Peaks(peaks[process.pid], sum(peaks.values()), stdout.read())


def _workers_of(pid: int) -> list[int]:
    with suppress(OSError):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for listed in lists for child in listed.read_text().split()]
        commands = {child: Path(f"/proc/{child}/cmdline").read_bytes() for child in children}
        return [child for child in children if b"multiprocessing" in commands[child]]
    return []


def _peak_of(pid: int) -> float | None:
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024 / 1e6
    return None
