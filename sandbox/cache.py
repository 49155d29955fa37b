"""proofmill's cache folder, shared safely by processes that run at the same time."""

import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import platformdirs
from filelock import BaseFileLock, FileLock


def home() -> Path:
    return Path(
        os.environ.get("PROOFMILL_HOME") or platformdirs.user_cache_dir("proofmill")
    ).absolute()


def folder(name: str) -> Path:
    path = home() / name
    path.mkdir(parents=True, exist_ok=True)
    return path


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def lock(key: str) -> BaseFileLock:
    return FileLock(folder("locks") / f"{key}.lock")


def recall_bytes(kind: str, key: str) -> bytes | None:
    try:
        return (folder(kind) / key).read_bytes()
    except FileNotFoundError:
        return None


def remember_bytes(kind: str, key: str, data: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=folder(kind), delete=False) as file:
        file.write(data)
    Path(file.name).replace(folder(kind) / key)


def recall(kind: str, key: str) -> Any:
    """What `remember` stored; None if nothing was, or if the file is damaged."""
    try:
        return json.loads(recall_bytes(kind, f"{key}.json") or b"")
    except ValueError:
        return None


def remember(kind: str, key: str, value: object) -> None:
    remember_bytes(kind, f"{key}.json", json.dumps(value).encode())
