"""What every row shares: taking turns with its baseline, and the form of its result."""

import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

PROOFMILL = str(Path(sys.executable).with_name("proofmill"))
_IDENTITY = ("-c", "user.name=bench", "-c", "user.email=bench@localhost")


@dataclass(frozen=True)
class Row:
    what: str
    ours: float
    baseline: float
    unit: str
    goal: Literal["faster", "at most", "share"]
    target: float | None
    """None for a row that only informs."""

    @property
    def ratio(self) -> float:
        return self.baseline / self.ours if self.goal == "faster" else self.ours / self.baseline

    @property
    def is_met(self) -> bool:
        if self.target is None:
            return True
        return self.ratio <= self.target if self.goal == "at most" else self.ratio >= self.target


def in_turns(rounds: int, *contestants: Callable[[], float]) -> list[float]:
    """Each one's median. The order flips from round to round, after one round to warm up."""
    samples: list[list[float]] = [[] for _ in contestants]
    turns = list(zip(contestants, samples, strict=True))
    for _ in range(rounds + 1):
        for contestant, taken in turns:
            taken.append(contestant())
        turns.reverse()
    return [statistics.median(taken[1:]) for taken in samples]


def new_numbers() -> Iterator[int]:
    """For edits that no cache can have seen, even from an earlier run of this."""
    return itertools.count(time.time_ns() // 10**6)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def must(*argv: str | Path, cwd: Path | None = None, stdin: bytes = b"", status: int = 0) -> str:
    """A command's output. One that ends in another way has measured nothing."""
    done = subprocess.run(argv, cwd=cwd, input=stdin, capture_output=True)
    output = done.stdout.decode(errors="replace")
    if done.returncode != status:
        said = output[-2000:] + done.stderr.decode(errors="replace")[-2000:]
        sys.exit(f"{' '.join(map(str, argv))[:200]} exited with {done.returncode}:\n{said}")
    return output


def commit_all(repo: Path, files: Mapping[str, str] | None = None) -> None:
    """Makes the folder a repository, with what it holds and these files as its one commit."""
    for name, text in (files or {}).items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(text)
    must("git", "init", "--quiet", "--initial-branch=main", cwd=repo)
    must("git", "add", "--all", cwd=repo)
    must("git", *_IDENTITY, "commit", "--quiet", "--no-gpg-sign", "--message=Start", cwd=repo)
