"""Carries mypy's cache from one sandbox to the next, as most of a cold run goes on libraries."""

import logging

from proofmill.sandbox import cache
from proofmill.sandbox.exec.protocol import Sandbox

logger = logging.getLogger(__name__)

_NAME = "mypy"
_SIZE_LIMIT = 512 * 2**20


class MypyCache:
    """mypy's cache folder in a sandbox, for the length of one scan."""

    def __init__(self, sandbox: Sandbox, key: str) -> None:
        self.folder = f"{sandbox.layout.own}/{_NAME}"
        self._sandbox = sandbox
        self._key = key
        self._is_first_scan = self._run("mkdir", self.folder)
        self._is_inherited = not self._is_first_scan
        if self._is_first_scan:
            self._restore()

    def _restore(self) -> None:
        archive = cache.load_bytes(_NAME, self._key)
        if not archive:
            return
        logger.debug("mypy: starting from the saved cache %s", self._key)
        self._is_inherited = True
        if not self._run("tar", "-xC", self._sandbox.layout.own, stdin=archive):
            self.discard()

    def discard(self) -> bool:
        """Empty a cache that earlier scans made, as it may be damaged. False if there is none."""
        if not self._is_inherited:
            return False
        logger.debug("mypy: discarding its cache")
        self._is_inherited = False
        return self._run("rm", "-rf", self.folder) and self._run("mkdir", self.folder)

    def save(self) -> None:
        """Keep the cache for other sandboxes, if this scan alone has made it.

        The scan must have run no plugin, so that no code of any project can have written to it.
        """
        own = self._sandbox.layout.own
        if not self._is_first_scan or self._is_inherited:
            return
        if self._run("tar", "-cf", f"{own}/seed", "-C", own, _NAME):
            archive = self._sandbox.read(f"{own}/seed", _SIZE_LIMIT)
            if archive:
                cache.store_bytes(_NAME, self._key, archive)

    def _run(self, *argv: str, stdin: bytes = b"") -> bool:
        return self._sandbox.run(argv, timeout=300, stdin=stdin).ok
