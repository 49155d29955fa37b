"""Keeps the address of the caller's private index out of a lock file that did not name it."""

import json
import re
from collections import Counter
from collections.abc import Collection

from proofmill.sandbox.apps.online import host_of

_ADDRESS = re.compile(r'"(https?://[^"]+)"')
_REGISTRY = re.compile(r'registry = "(https?://[^"]+)"')
_FILE = re.compile(r'(https?://[^"]+?)(/packages/\w\w/\w\w/\w+/[^"/]+)')


class WouldLeak(Exception):
    """The lock file cannot be written without a private address."""


def _hosts(text: str) -> set[str]:
    return set(map(host_of, _ADDRESS.findall(text)))


def npm_lock_without(new: str, known: str, registries: Collection[str]) -> str:
    """npm fetches an entry with no `resolved` from whichever registry its user has set."""
    private = set(map(host_of, registries)) - _hosts(known)

    def keep(entry: dict[str, object]) -> dict[str, object]:
        address = entry.get("resolved")
        if isinstance(address, str) and host_of(address) in private:
            del entry["resolved"]
        return entry

    if not private & _hosts(new):
        return new
    indent = re.search(r'\n([ \t]+)"', new)
    lock = json.loads(new, object_hook=keep)
    return json.dumps(lock, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"


def uv_registry(lock: str) -> str | None:
    """The index that most of a uv.lock comes from."""
    counted = Counter(_REGISTRY.findall(lock)).most_common(1)
    return counted[0][0] if counted else None


def uv_lock_without(new: str, old: str, known: str, mirror: str) -> str:
    """A lock made through a mirror, with the addresses of the index that `old` names."""
    allowed, registry = _hosts(old + known), uv_registry(old)
    files = {address.rpartition("/")[2]: address for address in _ADDRESS.findall(old)}
    store = _FILE.search(old)

    def public(found: re.Match[str]) -> str:
        address = found[1]
        if host_of(address) in allowed:
            return found[0]
        if registry and address.rstrip("/") == mirror.rstrip("/"):
            return f'"{registry}"'
        if (name := address.rpartition("/")[2]).endswith((".whl", ".gz", ".zip")) and name in files:
            return f'"{files[name]}"'
        if store and (file := _FILE.fullmatch(address)):
            return f'"{store[1]}{file[2]}"'
        raise WouldLeak("it would name your private index. Run `uv lock` yourself")

    return _ADDRESS.sub(public, new)
