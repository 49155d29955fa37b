"""What one `clean` removed and kept."""

import os
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from docker.errors import DockerException
from pydantic import BaseModel

from proofmill.sandbox.git.command import GitError

Kind = Literal["worktree", "branch", "attempts", "record", "run", "container", "image", "cache"]


class Thing(BaseModel):
    kind: Kind
    name: str
    bytes: int = 0
    note: str = ""


class Sweep(BaseModel):
    version: Literal[1] = 1
    dry_run: bool
    freed_bytes: int = 0
    removed: list[Thing] = []
    kept: list[Thing] = []
    failed: list[Thing] = []

    def remove(self, thing: Thing, how: Callable[[], object]) -> None:
        try:
            if not self.dry_run:
                how()
        except (OSError, GitError, DockerException) as error:
            self.failed.append(thing.model_copy(update={"note": str(error)}))
        else:
            self.removed.append(thing)
            self.freed_bytes += thing.bytes

    def keep(self, kind: Kind, name: str, why: str) -> None:
        self.kept.append(Thing(kind=kind, name=name, note=why))


def size_of(folder: Path) -> int:
    """Links are not followed, and a file with several names counts once."""
    sizes = {}
    for place, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                found = os.lstat(Path(place, name))
                sizes[found.st_ino] = found.st_size
    return sum(sizes.values())


def remove_folder(folder: Path) -> None:
    """Installers leave folders that are read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        folder.chmod(stat.S_IRWXU)
        for place, inner, _ in os.walk(folder):
            for path in (Path(place, name) for name in inner):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)
