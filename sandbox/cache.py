"""proofmill's cache folder, its "home", which processes can share safely.

Each process that uses the home holds a lease: a lock file that is released when the process ends
in any way. `proofmill clean` removes nothing while another process holds one.

Each entry ends with a checksum. One that was cut short or altered counts as missing. Its time is
that of its last use, by which `cache_cap` chooses what to remove.
"""

import atexit
import hashlib
import json
import logging
import os
import re
import secrets
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import BaseFileLock, FileLock, Timeout

from proofmill.sandbox.cache_home import home as home
from proofmill.tasks.text_files import write_atomically

logger = logging.getLogger(__name__)

# Backup programs know this file too. `clean` empties only the folders that hold it.
TAG_FILE = "CACHEDIR.TAG"
_TAG_TEXT = "Signature: 8a477f597d28d172789f06886806bc55\n# A cache of proofmill's.\n"
_LEASES_FOLDER = "leases"
_BLOCK_BYTES = 4096
_HOME_ID = re.compile(r"[0-9a-f]{8}")


class _Lease(NamedTuple):
    name: str
    lock: BaseFileLock


_own_leases: dict[Path, _Lease] = {}  # By home.
_own_leases_lock = threading.Lock()


def folder(name: str) -> Path:
    """Return a folder in the home, for data that can be made again. `clean` may remove it."""
    lease()
    path = home() / name
    try:
        path.mkdir(parents=True)
    except FileExistsError:
        return path
    (path / TAG_FILE).write_text(_TAG_TEXT)
    return path


def is_tagged(path: Path) -> bool:
    """Return whether `folder` made this folder. Other programs' tags have another text."""
    try:
        return (path / TAG_FILE).read_text(errors="replace") == _TAG_TEXT
    except OSError:
        return False


def lease_lock() -> BaseFileLock:
    """Return the lock that, while it is held, stops other processes from taking a lease."""
    leases = home() / _LEASES_FOLDER
    leases.mkdir(parents=True, exist_ok=True)
    return FileLock(leases / "gate")


def lease() -> str:
    """Return the name of this process's lease on the home, which is taken on first use."""
    with _own_leases_lock:
        if home() not in _own_leases:
            _take_lease()
        return _own_leases[home()].name


def _take_lease() -> None:
    with lease_lock():
        other_leases()  # Removes the files of ended processes.
        name = f"{int(time.time())}-{secrets.token_hex(8)}"
        held = FileLock(home() / _LEASES_FOLDER / f"{name}.lock", thread_local=False)
        held.acquire()
        _own_leases[home()] = _Lease(name, held)
        atexit.register(held.release)


def other_leases() -> set[str]:
    """Return the leases of other live processes, and remove those of ended ones.

    The caller must hold `lease_lock`.
    """
    own = _own_leases.get(home())
    alive = set()
    for path in (home() / _LEASES_FOLDER).glob("*.lock"):
        if own and path.stem == own.name:
            continue
        try:
            FileLock(path).acquire(0).lock.release()
            path.unlink(missing_ok=True)
        except (Timeout, PermissionError):
            alive.add(path.stem)
    return alive


def lease_start(name: str) -> int:
    """Return the second in which a lease was taken, or 0 for one of an older version."""
    start, separator, _ = name.partition("-")
    if separator and start.isdecimal():
        return int(start)
    return 0


def home_id() -> str:
    """Return the id that tells this home's containers and images from others on one engine."""
    path = home() / _LEASES_FOLDER / "home"
    if not _holds_home_id(path):
        with lease_lock():
            if not _holds_home_id(path):
                write_atomically(path, secrets.token_hex(4))
    return path.read_text()


def _holds_home_id(path: Path) -> bool:
    return path.exists() and _HOME_ID.fullmatch(path.read_text(errors="replace")) is not None


def key_of(*parts: object) -> str:
    """Return a cache key: a short hash of values that can be written as JSON."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def lock(key: str) -> BaseFileLock:
    """Return the lock that lets one process at a time make the entry with this key."""
    return FileLock(folder("locks") / f"{key}.lock")


def load_bytes(kind: str, key: str) -> bytes | None:
    """Return the bytes stored under this key, or None if there are none or they are damaged."""
    try:
        stored = (folder(kind) / key).read_bytes()
    except FileNotFoundError:
        logger.debug("Cache miss: %s/%s", kind, key)
        return None
    data, _, checksum = stored.rpartition(b"\n")
    if checksum != _checksum(key, data):
        logger.info("The cache entry %s/%s is damaged, and will be made again", kind, key)
        return None
    logger.debug("Cache hit: %s/%s", kind, key)
    mark_used(folder(kind) / key)
    return data


def mark_used(path: Path) -> None:
    """Note that an entry is in use. It stays for as long as this process lives."""
    with suppress(OSError):
        os.utime(path)


def growth_file() -> Path:
    """Return the file that lists the sizes of what was added since the cache was measured."""
    return home() / _LEASES_FOLDER / "growth"


def note_growth(size: int) -> None:
    """Note that about so many bytes were added, so that the cache rarely has to be measured."""
    with growth_file().open("a") as file:
        file.write(f"{size}\n")


def store_bytes(kind: str, key: str, data: bytes) -> None:
    write_atomically(folder(kind) / key, data + b"\n" + _checksum(key, data))
    note_growth(max(len(data), _BLOCK_BYTES))


def _checksum(key: str, data: bytes) -> bytes:
    digest = hashlib.sha256(key.encode() + b"\0")
    digest.update(data)
    return digest.hexdigest().encode()


def load_json(kind: str, key: str) -> Any:
    """Return what `store_json` stored, or None if there is no such entry or it is damaged."""
    data = load_bytes(kind, f"{key}.json")
    if data is None:
        return None
    return json.loads(data)


def store_json(kind: str, key: str, value: object) -> None:
    store_bytes(kind, f"{key}.json", json.dumps(value).encode())
