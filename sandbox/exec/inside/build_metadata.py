"""Asks a project's build back end for its metadata. It runs the project's code, so offline."""

from __future__ import annotations

import importlib
import json
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any


def _metadata(backend: Any) -> str:
    folder = tempfile.mkdtemp()
    if hasattr(backend, "prepare_metadata_for_build_wheel"):
        name = backend.prepare_metadata_for_build_wheel(folder)
        return Path(folder, name, "METADATA").read_text("utf-8")
    with zipfile.ZipFile(Path(folder, backend.build_wheel(folder))) as wheel:
        name = next(name for name in wheel.namelist() if name.endswith(".dist-info/METADATA"))
        return wheel.read(name).decode()


def main(build_system: dict[str, Any], answer: Path) -> None:
    sys.path[:0] = [str(Path(folder).resolve()) for folder in build_system.get("backend-path", [])]
    named = build_system.get("build-backend", "setuptools.build_meta:__legacy__")
    module, _, attribute = named.partition(":")
    backend = importlib.import_module(module)
    backend = getattr(backend, attribute) if attribute else backend
    requires: list[str] = getattr(backend, "get_requires_for_build_wheel", list)()
    answer.write_text(json.dumps({"build": requires}))
    answer.write_text(json.dumps({"build": requires, "metadata": _metadata(backend)}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), Path(sys.argv[2]))
