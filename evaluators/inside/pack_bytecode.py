"""Packs the test modules that pytest has compiled below the current folder."""

from __future__ import annotations

import sys
import tarfile
import warnings
from pathlib import Path


def compiles_in_silence(source: Path) -> bool:
    """A warning could be an error to some later run, which must then meet it too."""
    try:
        compile(source.read_bytes(), str(source), "exec", dont_inherit=True)
    except Exception:
        return False
    return True


def main(target: str) -> None:
    compiled = list(Path().glob("**/__pycache__/*-pytest-*.pyc"))
    with tarfile.open(target, "w") as archive, warnings.catch_warnings():
        warnings.simplefilter("error")
        for path in compiled:
            if compiles_in_silence(path.parent.with_name(f"{path.name.partition('.')[0]}.py")):
                archive.add(path)


if __name__ == "__main__":
    main(sys.argv[1])
