"""Read text files as people's editors and shells save them, and write files atomically."""

import logging
import math
import re
import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from proofmill.tasks.errors import InputError

logger = logging.getLogger(__name__)

MAX_BYTES = 4 * 2**20
MAX_SIZE = "4 MiB"

_CERTAIN_ENCODINGS = ["utf_8", "utf_16", "utf_32"]
_CODE_PAGES = ["cp1252", "cp1251"]
_UTF_16_WITHOUT_MARK = ["utf_16_le", "utf_16_be"]
_UTF_32_WITHOUT_MARK = ["utf_32_le", "utf_32_be"]
_ENCODINGS = [*_CERTAIN_ENCODINGS, *_CODE_PAGES, *_UTF_32_WITHOUT_MARK, *_UTF_16_WITHOUT_MARK]
"""In order of preference. The library's own first choice garbles some valid UTF-8 and cp1252."""
_LOOKALIKES_OF_CP1251 = ["koi8_r", "cp1253"]
_MAX_NOISE = 0.2
_NOISE_MARGIN = 0.02

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_MOJIBAKE = re.compile(
    # Another alphabet, shown as accented Latin letters. A list of one language's accents is not.
    r"(?!(?i:[äöüåß]{4}|[áéíóúñü]{4}|[àçèéêù]{4}))[À-ÿ]{4}"
    r"|[a-zà-ÿ][£¥³¹¾¿][a-zà-ÿ]"  # Central European letters, shown as symbols.
    r"|[a-zA-Z][\u0400-\u04ff]|[\u0400-\u04ff][a-zA-Z]"  # Accents, shown as Cyrillic letters.
)


def decode(data: bytes, name: str) -> str:
    """Return the bytes as text, with LF line ends and no byte-order mark.

    Raises `InputError` for binary data, and for text that would come out visibly garbled. Bytes
    cannot prove a code page, so a guess logs a warning. `name` stands for the file in messages.
    """
    text, encoding = _decode(data, name)
    if encoding not in _CERTAIN_ENCODINGS and not text.isascii():
        # Nothing is quoted, since a plan holds hidden checks.
        message = "%s is not UTF-8, and was read as %s. That is a guess: save it as UTF-8."
        logger.warning(message, name, encoding)
    return text


def decode_lossy(data: bytes) -> str:
    """Like `decode`, but never raise or warn: what it refuses is read as UTF-8, with U+FFFD."""
    try:
        text, _ = _decode(data, "a file")
    except InputError:
        return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return text


def _decode(data: bytes, name: str) -> tuple[str, str]:
    """Return the text, and the first of `_ENCODINGS` that reads it plausibly."""
    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=_ENCODINGS + _LOOKALIKES_OF_CP1251,
        threshold=math.inf,  # Code and tables look like noise to it, and must still be read.
        preemptive_behaviour=False,  # A file may quote another file's `coding:` line.
    )
    noise = {each: match.chaos for match in matches for each in match.could_be_from_charset}
    for encoding in _ENCODINGS:
        if encoding not in noise:
            continue
        text = data.decode(encoding).lstrip("\ufeff").removesuffix("\x1a")  # DOS's end of file.
        if not _is_binary(text) and not _is_garbled(data, text, encoding, noise):
            return text.replace("\r\n", "\n").replace("\r", "\n"), encoding
    raise _unreadable(data, name)


def _is_binary(text: str) -> bool:
    if "\0" in text or text.startswith("%PDF-"):
        return True
    return len(_CONTROL.findall(text)) > max(1, len(text) // 50)


def _is_garbled(data: bytes, text: str, encoding: str, noise: dict[str, float]) -> bool:
    """Return whether a guessed encoding is visibly wrong. `noise` holds the library's scores."""
    if encoding == "cp1251":
        least_noise = min(noise.get(other, math.inf) for other in _LOOKALIKES_OF_CP1251)
        if noise[encoding] > min(_MAX_NOISE, least_noise + _NOISE_MARGIN):
            return True
    if encoding in _CODE_PAGES:
        return _MOJIBAKE.search(text) is not None or _is_damaged_utf_8(data)
    if encoding in _UTF_16_WITHOUT_MARK:
        # Nearly any bytes are valid UTF-16. Real text has at least its spaces and line ends.
        ascii_characters = len(text.encode("ascii", "ignore"))
        has_swapped_line_end = "\u0a00" in text
        return has_swapped_line_end or ascii_characters < max(2, len(text) // 25)
    return False


def _is_damaged_utf_8(data: bytes) -> bool:
    """Return whether valid multi-byte characters are at least as many as invalid bytes."""
    valid = data.decode("utf-8", "ignore")
    invalid_bytes = len(data) - len(valid.encode())
    multi_byte_characters = len(valid) - len(valid.encode("ascii", "ignore"))
    return 0 < invalid_bytes <= multi_byte_characters


def _unreadable(data: bytes, name: str) -> InputError:
    """Return an error that points at the first byte which UTF-8 text cannot hold."""
    text = data.decode("utf-8", "replace")
    if _is_binary(text):
        cause = ""
        control = _CONTROL.search(text)
        if control:
            line = text.count("\n", 0, control.start()) + 1
            cause = f" (line {line} holds the byte 0x{ord(control[0]):02X})"
        return InputError(f"{name} is a binary file{cause}. Save it as plain text in UTF-8.")
    line = text.partition("\ufffd")[0].count("\n") + 1
    return InputError(
        f"{name}:{line}: these bytes are not valid utf-8, and no other encoding reads the file "
        "reliably. Save the file as UTF-8."
    )


def read_text(path: Path, what: str) -> str:
    """Read and decode a file of at most `MAX_BYTES`. `what` is its role, such as "plan"."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the path of the {what} file itself.")
        with path.open("rb") as stream:
            return read_stream(stream, str(path), what)
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such {what} file. Check the path.") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"{path}: cannot read the {what} ({cause}). Check the path and its permissions."
        ) from None


def read_stream(stream: BinaryIO, name: str, what: str) -> str:
    """Read and decode a stream of at most `MAX_BYTES`."""
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{name}: the {what} is larger than {MAX_SIZE}. Shorten or split it.")
    return decode(data, name)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace a file so that a reader sees the old content or the new, never a part.

    Text is written as UTF-8, with lone surrogates escaped. The folder must exist, and a file
    keeps its permissions. Several threads or processes may write the same path at once.
    """
    if isinstance(content, str):
        content = content.encode(errors="backslashreplace")
    temporary = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        temporary.write_bytes(content)
        with suppress(FileNotFoundError):
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
