"""Gives a repository's stored files the content that a checkout has, and the reverse."""

from collections.abc import Mapping
from dataclasses import replace

from proofmill.sandbox.git.attributes import (
    Attributes,
    attribute_files,
    may_alter_checkout,
    read_attributes,
    to_checkout,
    to_stored,
)
from proofmill.sandbox.git.command import Git
from proofmill.sandbox.git.lfs import LfsStore, Pointer
from proofmill.sandbox.git.tree import LINK, Entry, Tree

# Each sandbox gets a copy of every file.
_MAX_LFS_FILE_BYTES = 100 * 2**20
_MAX_LFS_TOTAL_BYTES = 2**30


class Converter:
    """Converts the files of one repository or submodule. Paths start at its top."""

    def __init__(self, git: Git) -> None:
        self._lfs = LfsStore(git)
        self._converted: dict[tuple[Entry, Attributes], Entry] = {}
        self._lfs_files: dict[Entry, Entry | None] = {}
        self.lfs_pointers: set[str] = set()
        """The LFS files, in the trees converted so far, that had to stay pointers."""

    def checked_out(self, stored: Tree, prefix: str = "") -> dict[str, Entry]:
        """Return those files under `prefix` that a checkout holds otherwise than git stores."""
        rules = attribute_files(stored)
        if not may_alter_checkout(rules):
            return {}
        paths = [path for path in stored if path.startswith(prefix) and stored[path].mode != LINK]
        attributes = read_attributes(rules, paths)

        wanted = {
            path: (stored[path], each) for path, each in attributes.items() if each.alters_checkout
        }
        new = [key for key in dict.fromkeys(wanted.values()) if key not in self._converted]
        for key, data in zip(new, to_checkout(new), strict=True):
            entry, _ = key
            self._converted[key] = entry
            if data != entry.fetch():
                self._converted[key] = replace(Entry.of(data, entry.mode), stored=entry)
        files = {path: self._converted[key] for path, key in wanted.items()}
        in_lfs = stored.select(path for path, each in attributes.items() if each.is_lfs)
        return files | self._from_lfs(in_lfs)

    def _from_lfs(self, stored: Tree) -> dict[str, Entry]:
        """Return the files that these pointers stand for, the smallest first, up to the limits."""
        pointers = {}
        for path, entry in stored.items():
            pointer = Pointer.parse(entry.fetch())
            if pointer:
                pointers[path] = pointer

        files = {}
        total = 0
        for path in sorted(pointers, key=lambda path: (pointers[path].size, path)):
            entry = stored[path]
            size = pointers[path].size
            file = None
            if size <= _MAX_LFS_FILE_BYTES and total + size <= _MAX_LFS_TOTAL_BYTES:
                if entry not in self._lfs_files:
                    self._lfs_files[entry] = self._lfs.load(pointers[path], entry)
                file = self._lfs_files[entry]
            if file is None:
                self.lfs_pointers.add(path)
            else:
                files[path] = file
                total += size
        return files

    def stored(self, old: Tree, changes: Mapping[str, Entry | None]) -> dict[str, Entry | None]:
        """Return the changes to a stored tree in the form that checks out clean.

        If they alter attributes, the files that those apply to are converted too.
        """
        new = old.overlay(changes)
        old_rules = attribute_files(old)
        rules = attribute_files(new)
        paths = [path for path in changes if path in new and new[path].mode != LINK]
        attributes = read_attributes(rules, paths)
        if rules != old_rules:
            unchanged = [path for path in new if path not in changes and new[path].mode != LINK]
            before = read_attributes(old_rules, unchanged)
            for path, each in read_attributes(rules, unchanged).items():
                if each != before.get(path):
                    attributes[path] = each.without_encoding()  # What is stored is UTF-8 already.

        contents = {}
        converting = []
        for path, each in attributes.items():
            if each.is_lfs and self._lfs.is_in_use:
                contents[path] = self._lfs.store(new[path].fetch())
            elif each.conversions:
                converting.append(path)
        files = [(new[path].fetch(), attributes[path], old.get(path)) for path in converting]
        contents.update(zip(converting, to_stored(files), strict=True))

        result = dict(changes)
        for path, data in contents.items():
            if data != new[path].fetch():
                result[path] = Entry.of(data, new[path].mode)
        return result
