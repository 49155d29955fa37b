"""Writes files so that a reader never finds half of one."""

import csv
import io
from pathlib import Path

from .errors import InputError
from .tables import Table


def write_table(folder: Path, table: Table) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(table.header)
    writer.writerows([_as_data(cell) for cell in row] for row in table.rows)
    replace_file(folder / f"{table.name}.csv", text.getvalue())


def replace_file(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.new")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(text.encode())
        draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error}") from error


def _as_data(cell: str | int) -> str | int:
    """Keeps a spreadsheet from running a stranger's text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) else cell
