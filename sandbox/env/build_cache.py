"""Keeps what a project's build back end made, for every tree in which it would read the same.

A setup.py can read any file, so the kernel is asked which it opened. A result is used again only
if the tree has the same paths, and those files have the same content. A build that asks git is
never kept. What one could learn without opening a file, which is its size and time, is not seen.
"""

import logging
from collections.abc import Collection

from proofmill.sandbox import cache
from proofmill.sandbox.git.tree import LINK, Tree, is_within

logger = logging.getLogger(__name__)

_KIND = "builds"
_FORMAT = 2
_MOST_VERSIONS = 4


class BuildCache:
    """The results of one kind of build, for trees with the paths of this one."""

    def __init__(self, tree: Tree, *inputs: object) -> None:
        """`inputs` are all that the build depends on, apart from the tree."""
        self._tree = tree
        # A link is followed without being opened.
        listing = [
            (path, entry.mode, entry.sha if entry.mode == LINK else "")
            for path, entry in tree.items()
        ]
        self._key = cache.key_of(_FORMAT, sorted(listing), inputs)

    def find(self) -> bytes | None:
        """Return the result of a build that read only files which this tree has unchanged."""
        for contents in self._versions():
            if contents == self._contents(contents):
                return cache.load_bytes(_KIND, cache.key_of(self._key, contents))
        return None

    def store(self, opened: Collection[str], result: bytes) -> None:
        """Keep the result of a build that opened these files."""
        if any(is_within(path, ".git") for path in opened):
            logger.debug("The build asked git, so its result is not kept")
            return
        contents = self._contents(opened)
        cache.store_bytes(_KIND, cache.key_of(self._key, contents), result)
        others = [each for each in self._versions() if each != contents]
        cache.store_json(_KIND, self._key, [contents, *others][:_MOST_VERSIONS])

    def _versions(self) -> list[dict[str, str]]:
        """Return what each of the latest builds read."""
        return list(cache.load_json(_KIND, self._key) or ())

    def _contents(self, paths: Collection[str]) -> dict[str, str]:
        return {path: self._tree[path].sha for path in paths if path in self._tree}
