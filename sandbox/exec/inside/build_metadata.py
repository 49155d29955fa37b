"""Asks a project's build back end for its metadata. It runs the project's code, so offline."""

from __future__ import annotations

import importlib
import json
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any


def _import_backend(build_system: dict[str, Any]) -> Any:
    """Import the PEP 517 back end that a `[build-system]` table names."""
    sys.path[:0] = [str(Path(folder).resolve()) for folder in build_system.get("backend-path", [])]
    name = build_system.get("build-backend", "setuptools.build_meta:__legacy__")
    module_name, _, attribute = name.partition(":")
    module = importlib.import_module(module_name)
    if attribute:
        return getattr(module, attribute)
    return module


def _read_metadata(backend: Any) -> str:
    """Return the text of the project's METADATA file, building a wheel only if need be."""
    folder = tempfile.mkdtemp()
    if hasattr(backend, "prepare_metadata_for_build_wheel"):
        dist_info = backend.prepare_metadata_for_build_wheel(folder)
        return Path(folder, dist_info, "METADATA").read_text("utf-8")
    with zipfile.ZipFile(Path(folder, backend.build_wheel(folder))) as wheel:
        name = next(name for name in wheel.namelist() if name.endswith(".dist-info/METADATA"))
        return wheel.read(name).decode()


def main(build_system: dict[str, Any], answer_file: Path) -> None:
    backend = _import_backend(build_system)
    build_requirements: list[str] = []
    if hasattr(backend, "get_requires_for_build_wheel"):
        build_requirements = backend.get_requires_for_build_wheel()
    # Written first: if the next step fails for lack of these, the host installs them and retries.
    answer_file.write_text(json.dumps({"build": build_requirements}))
    metadata = _read_metadata(backend)
    answer_file.write_text(json.dumps({"build": build_requirements, "metadata": metadata}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), Path(sys.argv[2]))
