"""Writes the results into the benchmark's folder, in every form."""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path

from proofmill.harness.bench.outputs.page import render
from proofmill.harness.bench.predictions import write_predictions
from proofmill.harness.bench.results import Results
from proofmill.harness.bench.store import replace_file
from proofmill.harness.bench.trial import PATCH, Trial
from proofmill.harness.record.outcome import REPORT_FILE

PAGE = "index.html"
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def document_of(results: Results, trials: Sequence[Trial]) -> dict[str, object]:
    names = {agent.key: agent.name for agent in results.agents}
    rows = [_row(trial, names[trial.entrant]) for trial in trials]
    return results.model_dump(mode="json") | {"trials": rows}


def write_outputs(results: Results, trials: Sequence[Trial], *, with_predictions: bool) -> None:
    folder, names = Path(results.folder), {agent.key: agent.name for agent in results.agents}
    replace_file(folder / "results.json", json.dumps(document_of(results, trials), indent=2) + "\n")
    replace_file(folder / "trials.csv", as_csv([_row(t, names[t.entrant]) for t in trials]))
    replace_file(folder / PAGE, render(results, trials))
    if with_predictions:
        rows = ((t.task, names[t.entrant], t.repeat, _patch(folder, t)) for t in trials)
        write_predictions(folder / "predictions", rows)


def _patch(folder: Path, trial: Trial) -> str | None:
    if not trial.has_answer:
        return None
    return (folder / trial.folder / PATCH).read_bytes().decode(errors="replace")


def _row(trial: Trial, name: str) -> dict[str, object]:
    played, versions = trial.played, trial.versions
    usage = played and played.usage
    return {
        "task": trial.task,
        "agent": name,
        "repeat": trial.repeat,
        "status": trial.status,
        "reason": trial.reason,
        "outcome": played and played.outcome,
        "stop": played and played.stop,
        "restarts": trial.restarts,
        "escaped": trial.escaped,
        "tampering": trial.tampering,
        "disputed": played.disputed if played else [],
        "iterations": played and played.iterations,
        "seconds": played and played.seconds,
        "usd": usage and usage.usd,
        "input_tokens": usage and usage.input_tokens,
        "output_tokens": usage and usage.output_tokens,
        "cache_read_tokens": usage and usage.cache_read_tokens,
        "cache_write_tokens": usage and usage.cache_write_tokens,
        "task_version": versions.task,
        "grading_version": versions.grading,
        "agent_version": versions.agent,
        "models": versions.models,
        "sandbox": versions.sandbox,
        "image": versions.image,
        "proofmill": versions.proofmill,
        "folder": trial.folder,
        "report": trial.run_folder and f"{trial.run_folder}/{REPORT_FILE}",
    }


def as_csv(rows: Sequence[dict[str, object]]) -> str:
    text = io.StringIO()
    # Quoted, or a spreadsheet that splits at semicolons would find a formula in mid-cell.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([list(rows[0])] if rows else [])
    writer.writerows([_cell(value) for value in row.values()] for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, dict):
        value = [f"{key}: {entry}" for key, entry in value.items()]
    if isinstance(value, list):
        value = " | ".join(value)
    if not isinstance(value, str):
        return value
    text = " ".join("".join(c if c.isprintable() else " " for c in value).split())
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
