"""The limits that model services set on images, and what an image costs in tokens."""

import struct

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
MAX_BYTES = 3_750_000  # 5 MB once in base64.
MAX_SIDE = 8000
IMAGE_TOKENS = 1600  # Services scale a large image down to about this.


def image_problem(png: bytes) -> str | None:
    """Return why a service would refuse the image, or None."""
    if not png.startswith(_SIGNATURE) or len(png) < 24:
        return "it is not a PNG"
    if len(png) > MAX_BYTES:
        return f"it is larger than {MAX_BYTES:,} bytes"
    if max(struct.unpack(">II", png[16:24])) > MAX_SIDE:
        return f"a side of it is longer than {MAX_SIDE} pixels"
    return None
