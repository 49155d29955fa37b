"""Specs given as text."""

from pathlib import Path
from tempfile import TemporaryDirectory

from proofmill.tasks.spec.load import load_spec


def spec_from_text(text, name="spec"):
    with TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(text.encode(errors="replace"))
        return load_spec(Path(folder, name))
