"""proofmill's cache folder, shared safely by processes that run at the same time."""

import atexit
import hashlib
import json
import os
import secrets
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
from filelock import BaseFileLock, FileLock, Timeout

# Backup programs know this file too. `clean` empties only the folders that hold it.
_TAG = "CACHEDIR.TAG"
_TAG_TEXT = "Signature: 8a477f597d28d172789f06886806bc55\n# A cache of proofmill's.\n"
_LEASES = "leases"
_held: dict[Path, tuple[str, BaseFileLock]] = {}
_joining = threading.Lock()


def home() -> Path:
    return Path(
        os.environ.get("PROOFMILL_HOME") or platformdirs.user_cache_dir("proofmill")
    ).absolute()


def folder(name: str) -> Path:
    """For what can be made again: `clean` removes it, once no process is using this home."""
    lease()
    path = home() / name
    with suppress(FileExistsError):
        path.mkdir(parents=True)
        (path / _TAG).write_text(_TAG_TEXT)
    return path


def is_tagged(path: Path) -> bool:
    """Other programs tag their caches too, in other words."""
    try:
        return (path / _TAG).read_text(errors="replace") == _TAG_TEXT
    except OSError:
        return False


def lease_lock() -> BaseFileLock:
    """While one process holds this, no other begins to use the home."""
    (home() / _LEASES).mkdir(parents=True, exist_ok=True)
    return FileLock(home() / _LEASES / "gate")


def lease() -> str:
    """The name under which this process uses the home, from now until it ends in any way."""
    with _joining:
        if home() not in _held:
            with lease_lock():
                other_leases()
                name = secrets.token_hex(8)
                held = FileLock(home() / _LEASES / f"{name}.lock", thread_local=False)
                held.acquire()
                _held[home()] = (name, held)
                atexit.register(held.release)
        return _held[home()][0]


def other_leases() -> set[str]:
    """Those of other processes that are alive. The rest are forgotten. Hold the `gate`."""
    own, alive = _held.get(home(), ("",))[0], set()
    for path in (home() / _LEASES).glob("*.lock"):
        if path.stem == own:
            continue
        try:
            FileLock(path).acquire(0).lock.release()
            path.unlink(missing_ok=True)
        except (Timeout, PermissionError):
            alive.add(path.stem)
    return alive


def home_id() -> str:
    """Tells this home's containers and images from those of others on the same engine."""
    path = home() / _LEASES / "home"
    if not path.exists():
        with lease_lock():
            if not path.exists():
                path.with_suffix(".new").write_text(secrets.token_hex(4))
                path.with_suffix(".new").replace(path)
    return path.read_text()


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


def load_json(kind: str, key: str) -> Any:
    """What `remember` stored; None if nothing was, or if the file is damaged."""
    try:
        return json.loads(recall_bytes(kind, f"{key}.json") or b"")
    except ValueError:
        return None


def store_json(kind: str, key: str, value: object) -> None:
    remember_bytes(kind, f"{key}.json", json.dumps(value).encode())
