"""Reads the files that events name: never outside the record, and never more than is needed."""

import base64
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from proofmill.harness.report import limits

_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_END = 1_000_000
_MOST_PIXELS = 20_000_000  # A small file can decode to gigabytes.


def inside(folder: Path, name: str) -> Path | None:
    """The plain file of that name, unless it, or a link on the way to it, leaves the folder."""
    with suppress(OSError, ValueError, RuntimeError):
        path = (folder / name).resolve()
        if path.is_relative_to(folder.resolve()) and path.is_file():
            return path
    return None


@dataclass(frozen=True)
class Picture:
    anchor: str
    width: int
    height: int
    data: str | None
    """Base64. None where the same picture is in the page already."""


class Evidence:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._anchors: dict[bytes, str] = {}
        self._image_room = limits.ALL_IMAGES

    def has(self, name: str) -> bool:
        return inside(self._folder, name) is not None

    def head(self, name: str, size: int) -> bytes | None:
        if path := inside(self._folder, name):
            with suppress(OSError), path.open("rb") as file:
                return file.read(size)
        return None

    def text(self, name: str) -> str | None:
        """Of a very long file only the two ends, which is all that an excerpt keeps."""
        if path := inside(self._folder, name):
            with suppress(OSError), path.open("rb") as file:
                if (size := path.stat().st_size) <= 2 * _END:
                    return file.read(2 * _END).decode(errors="replace")
                head = file.read(_END)
                file.seek(size - _END)
                ends = (head + file.read(_END)).decode(errors="replace")
                return f"[… {size - 2 * _END:,} more bytes of its middle were not read …]\n{ends}"
        return None

    def picture(self, name: str) -> Picture | None:
        """None for one that is no PNG, or for which there is no room."""
        data = self.head(name, limits.IMAGE) or b""
        if not data.startswith(_PNG) or len(data) < len(_PNG) + 8:
            return None
        width, height = struct.unpack_from(">II", data, len(_PNG))
        if data in self._anchors:
            return Picture(self._anchors[data], width, height, None)
        encoded = base64.b64encode(data).decode()
        if len(encoded) > min(limits.IMAGE, self._image_room) or width * height > _MOST_PIXELS:
            return None
        self._image_room -= len(encoded)
        self._anchors[data] = f"screenshot-{len(self._anchors) + 1}"
        return Picture(self._anchors[data], width, height, encoded)
