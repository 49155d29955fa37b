"""Keeps mypy's reading of an environment's libraries from one sandbox to the next.

Most of a cold run goes on them. A cache is saved only from a sandbox in which mypy has run once,
with no plugin, so no code of any project can have written to it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from proofmill.evaluators.static.tool import Request
from proofmill.sandbox import cache
from proofmill.sandbox.project.files import Table

CACHE = "mypy"
_SIZE_LIMIT = 512 * 2**20


@contextmanager
def seeded_cache(request: Request, configuration: tuple[str, Table] | None) -> Iterator[None]:
    sandbox, own = request.sandbox, request.sandbox.layout.own
    values = configuration[1] if configuration else {}
    key = cache.key_of(request.environment, str(values), list(request.args))
    is_first = sandbox.run(["mkdir", f"{own}/{CACHE}"], timeout=60).ok
    seed = cache.recall_bytes("mypy", key) if is_first else None
    if seed:
        sandbox.run(["tar", "-xC", own], timeout=300, stdin=seed)
    yield
    if is_first and not seed and not values.get("plugins"):
        packed = sandbox.run(["tar", "-cf", f"{own}/seed", "-C", own, CACHE], timeout=300)
        if packed.ok and (seed := sandbox.read(f"{own}/seed", _SIZE_LIMIT)):
            cache.remember_bytes("mypy", key, seed)
