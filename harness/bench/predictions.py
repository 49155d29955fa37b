"""Answers in the form that SWE-bench's own harness grades."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from proofmill.tasks.benchmark.model import folder_name


def write_predictions(folder: Path, rows: Iterable[tuple[str, str, int, str | None]]) -> list[Path]:
    """Rows are task, entrant, repeat and patch. That harness takes one answer to each instance,
    so each entrant and repeat gets a file. A trial that left no patch has null."""
    groups: dict[tuple[str, int], dict[str, str | None]] = defaultdict(dict)
    for task, entrant, repeat, patch in rows:
        groups[entrant, repeat][task] = patch
    repeated = len({repeat for _, repeat in groups}) > 1
    written: dict[str, Path] = {}
    for (entrant, repeat), patches in sorted(groups.items()):
        stem = folder_name(entrant) + (f"-{repeat}" if repeated else "")
        while stem.lower() in written:
            stem += "_"
        lines = (
            json.dumps({"instance_id": task, "model_name_or_path": entrant, "model_patch": patch})
            for task, patch in sorted(patches.items())
        )
        folder.mkdir(parents=True, exist_ok=True)
        path = written[stem.lower()] = folder / f"{stem}.jsonl"
        path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return list(written.values())
