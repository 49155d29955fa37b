"""The files that steer a verdict. A flag may name one that the pull request can edit."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from proofmill.harness.config import Options, SettingsLayers
from proofmill.harness.pull_request.checkout import path_in_checkout
from proofmill.sandbox.git.repository import Repository
from proofmill.sandbox.git.tree import Entry, Tree, folders_of
from proofmill.tasks.errors import InputError


@dataclass(frozen=True)
class Files:
    """Both trees are whole, from the top of the repository."""

    repository: Repository
    base: Tree
    head: Tree

    def path_of(self, file: Path | None) -> str | None:
        """None for a file outside the checkout, which only the workflow can have put there."""
        path = path_in_checkout(self.repository, file) if file else None
        # Or moving the submodule would be enough to be rid of the base's version.
        if path and (unseen := self.repository.missing_submodules & set(folders_of(path))):
            raise InputError(
                f"{file} is in the submodule {min(unseen)}, which the checkout does not hold as "
                "both the base and the change have it. Fetch it with its history."
            )
        if file and path and path not in self.base and path not in self.head and file.exists():
            raise InputError(
                f"{file} is in the checkout but not in git, so whose it is cannot be told. "
                "Commit it, or keep it outside the checkout."
            )
        return path

    def is_edited(self, path: str | None) -> bool:
        return path is not None and self.base.read(path) != self.head.read(path)

    def copies_of(self, path: str) -> set[str]:
        """This path of the base, and its copies there that the pull request leaves alone.

        A copy that the author made must not count, or any file could be taken out of sight.
        """
        sha = Entry.of(self.base.read(path) or b"").sha
        alike = (other for other, entry in self.base.items() if entry.sha == sha)
        return {path, *(other for other in alike if self.head.get(other) == self.base[other])}

    def sources(self, request: Options, base: str) -> SettingsLayers:
        """The change's own settings are no part of them, even where the base has none."""
        project = self.repository.tree(base)
        if (path := self.path_of(request.settings_file)) is None:
            return SettingsLayers.read(request, project)
        if (content := self.base.read(path)) is None:
            if path not in self.head:
                raise InputError(f"Neither the base nor the change has {path} (--settings).")
            return SettingsLayers.read(replace(request, settings_file=None), project)
        with tempfile.TemporaryDirectory(prefix="proofmill-base-") as folder:
            copy = Path(folder, Path(path).name)
            copy.write_bytes(content)
            return SettingsLayers.read(replace(request, settings_file=copy), project)
