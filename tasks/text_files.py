"""Reads text as people's editors and shells save it."""

import codecs
import re
from pathlib import Path
from typing import BinaryIO

from proofmill.tasks.errors import InputError

MAX_BYTES = 4 * 2**20
MAX_SIZE = "4 MiB"

# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_FENCED = re.compile(r"(?P<above>\s*+)```\w*+ *(?P<content>\n.*\n)```\s*+", re.DOTALL)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


def read_text(path: Path, what: str) -> str:
    """`what` names the file's role in messages, such as "plan"."""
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


def read_stream(stream: BinaryIO, source: str, what: str) -> str:
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{source}: the {what} is larger than {MAX_SIZE}. Shorten or split it.")
    return decode(data, source)


def decode(data: bytes, source: str) -> str:
    """Text with LF line ends and no byte-order mark."""
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding in ("utf-8", "cp1252") and _is_binary(data.decode("latin-1")):
            raise _not_text(data.decode("latin-1"), source) from None
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"{source}:{line}: these bytes are not valid {encoding}. Save the file as UTF-8."
        ) from None
    text = text.lstrip("\ufeff").removesuffix("\x1a")  # DOS tools end a file with Ctrl-Z.
    if _is_binary(text):
        raise _not_text(text, source)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def fenced(text: str, language: str = "") -> str:
    """In a Markdown fence that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([fence + language, text.strip("\n"), fence])


def unfenced(text: str) -> str:
    """Blank a Markdown fence that was pasted along with a file's content. Line numbers stay."""
    found = _FENCED.fullmatch(text)
    return found["above"] + found["content"] if found else text


def no_break_space_hint(text: str, line: int) -> str | None:
    """For a syntax error on that line. A parser may notice one a line late."""
    for number, written in enumerate(text.split("\n")[:line], start=1):
        if number >= line - 1 and "\xa0" in written:
            return f"Line {number} holds a no-break space. Replace it with an ordinary one."
    return None


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if b"\0" in data:
        return _wide_encoding(data) or "utf-8"
    # Mostly valid UTF-8 is damaged UTF-8: cp1252 would garble every accent in it silently.
    valid = data.decode("utf-8", "ignore")
    bad_bytes = len(data) - len(valid.encode())
    wide_characters = len(valid) - len(valid.encode("ascii", "ignore"))
    return "utf-8" if bad_bytes <= wide_characters else "cp1252"


def _wide_encoding(data: bytes) -> str | None:
    """Without a mark, UTF-16 and UTF-32 show in where the zero bytes of ASCII characters fall."""
    if len(data) % 4 == 0:
        if not any(data[3::4]) and max(data[2::4]) <= 0x10:
            return "utf-32-le"
        if not any(data[0::4]) and max(data[1::4]) <= 0x10:
            return "utf-32-be"
    even, odd = data[0::2].count(0), data[1::2].count(0)
    few, many = sorted((even, odd))
    if many < max(2, len(data) // 50) or few * 2 > many:
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _is_binary(text: str) -> bool:
    if "\0" in text or text.startswith("%PDF-"):
        return True
    return len(_CONTROL.findall(text)) > max(1, len(text) // 50)


def _not_text(text: str, source: str) -> InputError:
    cause = ""
    if control := _CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        cause = f" (line {line} holds the byte 0x{ord(control[0]):02X})"
    return InputError(f"{source} is a binary file{cause}. Save it as plain text in UTF-8.")
