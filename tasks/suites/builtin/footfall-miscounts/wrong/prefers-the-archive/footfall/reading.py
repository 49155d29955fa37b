"""Finds the logs, and reads their lines."""

import gzip
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError


@dataclass(frozen=True)
class RawLine:
    file: str
    number: int
    text: str


def log_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}")
    found = {path for path in folder.iterdir() if ".log" in path.name and path.is_file()}
    return sorted(found - {path.with_suffix("") for path in found if path.suffix == ".gz"})


def read_bytes(path: Path) -> Iterator[bytes]:
    """Line by line, each with its line end."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            yield from stream
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def read_lines(folder: Path) -> Iterator[RawLine]:
    """Blank lines are left out."""
    for path in log_files(folder):
        for number, data in enumerate(read_bytes(path), 1):
            if text := data.decode("utf-8", "replace").strip():
                yield RawLine(path.name, number, text)
