"""Progress and results, for a person at a terminal."""

import shutil
import time
from collections.abc import Sequence

from rich.cells import cell_len

from proofmill.evaluators.text import clip, pluralize
from proofmill.harness.bench.outputs import phrases
from proofmill.harness.bench.results import Results
from proofmill.harness.bench.trial import Trial
from proofmill.harness.bench.validation import TaskValidation
from proofmill.harness.report.terminal import STYLES, Screen
from proofmill.harness.text import format_duration

_BAR = 24
_PAIRS_SHOWN = 15
_TONES = {"resolved": STYLES["passed"], "unresolved": "red", "error": STYLES["unresolved"]}


class Bar:
    """A line for each job that ends, and on a terminal a bar beneath them."""

    def __init__(self, screen: Screen, total: int) -> None:
        self._screen, self._total, self._done, self._began = screen, total, 0, time.monotonic()
        self._draw("")

    def _draw(self, more: str) -> None:
        filled = _BAR * self._done // max(1, self._total)
        if self._done:
            pace = (time.monotonic() - self._began) / self._done
            more += f"  about {format_duration(pace * (self._total - self._done))} left"
        self._screen.busy(f"{'█' * filled}{'░' * (_BAR - filled)} {self._done}/{self._total}{more}")

    def _step(self, word: str, style: str, text: str, more: str = "") -> None:
        self._done += 1
        number = f"{self._done:>{len(str(self._total))}}/{self._total} "
        self._screen.entry((number, "dim"), (f"{word:<11}", style), text=text)
        self._draw(more)

    def trial(self, trial: Trial, name: str, spent: float) -> None:
        text = f"{trial.task}, {name}" + (f", repeat {trial.repeat}" if trial.repeat > 1 else "")
        text += " (tampered)" * bool(trial.tampering) + " (escaped)" * trial.escaped
        text += f": {clip(' '.join(trial.error.split()), 300)}" if trial.error else ""
        self._step(trial.status, _TONES[trial.status], text, f"  ${spent:,.2f}" if spent else "")

    def proof(self, proof: TaskValidation) -> None:
        lines = [f"{proof.task}: {', '.join(step.name for step in proof.steps if step.holds)}"]
        for step in proof.steps:
            lines += [] if step.holds else [f"Not so: {step.name}. {step.detail}".strip()]
        text = "\n".join([lines[0].removesuffix(": "), *lines[1:], proof.error or ""]).strip()
        word = "error" if proof.error else "valid" if proof.valid else "invalid"
        self._step(word, STYLES["passed" if proof.valid else "failed"], text)


def show_results(screen: Screen, results: Results) -> None:
    k = phrases.common_k(results.agents)
    rows = [{"agent": agent.name} | phrases.cells(agent, k) for agent in results.agents]
    screen.line(f"\n{pluralize(results.tasks, 'task')}, {pluralize(results.repeats, 'repeat')}\n")
    _table(screen, [list(rows[0]), *(list(row.values()) for row in rows)])
    screen.line(("Cost and time are for each resolved task.", "dim"))
    if results.pairs:
        screen.line()
    for pair in sorted(results.pairs, key=lambda pair: pair.better is None)[:_PAIRS_SHOWN]:
        figures = f"{pair.first} minus {pair.second}: {phrases.gap(pair)}"
        verdict = (phrases.finding(pair), "bold" if pair.better else "")
        screen.line(f"{figures}, {phrases.significance(pair)}: ", verdict)
    if more := results.pairs[_PAIRS_SHOWN:]:
        screen.line(f"And {pluralize(len(more), 'more pair')}, on the page.")
    for number, note in enumerate(results.notes):
        screen.line("" if number else "\n", (note, "yellow"))


def _table(screen: Screen, rows: Sequence[list[str]]) -> None:
    """Turned on its side where the terminal is too narrow for it."""
    if (
        screen.is_terminal
        and sum(_widths(rows)) + 2 * len(rows[0]) > shutil.get_terminal_size().columns
    ):
        turned = [list(column) for column in zip(*rows, strict=True)]
        rows = turned if sum(_widths(turned)) < sum(_widths(rows)) else rows
    widths = _widths(rows)
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        rest = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        screen.line(("  ".join([row[0] + gaps[0], *rest]), "bold" if row is rows[0] else ""))


def _widths(rows: Sequence[list[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
