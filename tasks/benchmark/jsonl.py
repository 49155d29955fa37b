"""Files with one JSON object to a line, plain or gzipped."""

import gzip
import json
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proofmill.tasks.errors import InputError
from proofmill.tasks.loading.document import error_at
from proofmill.tasks.loading.markdown_fences import unfenced
from proofmill.tasks.text_files import decode

MAX_BYTES = 512 * 2**20
_GZIP_MARK = b"\x1f\x8b"
_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")


@dataclass(frozen=True)
class JsonRow:
    fields: dict[str, Any]
    file: Path
    line: int

    def error_at(self, message: str) -> InputError:
        return error_at(str(self.file), self.line, message)

    def text(self, name: str) -> str:
        value = self.fields.get(name)
        if not isinstance(value, str):
            raise self.refusal(f"`{name}` is missing or is not text. Add it as a JSON string.")
        try:
            value.encode()
        except UnicodeEncodeError:
            raise self.refusal(f"`{name}` holds half of a surrogate pair. Remove it.") from None
        return value


def read_rows(path: Path) -> list[JsonRow]:
    """One JSON array of the objects, or objects that span lines, are read as well."""
    text, source = unfenced(decode(_unpacked(path), str(path))), str(path)
    decoder, rows, line, start = json.JSONDecoder(), [], 1, 0
    at = _skip(text, 0)
    while at < len(text):
        line, start = line + text.count("\n", start, at), at
        try:
            value, end = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            fix = "Write one JSON object on each line."
            raise error_at(source, error.lineno, f"not valid JSON: {error.msg}. {fix}") from None
        except (RecursionError, ValueError):
            raise error_at(source, line, "a value is too deep or too long. Shorten it.") from None
        for fields in value if isinstance(value, list) else [value]:
            if not isinstance(fields, dict):
                raise error_at(source, line, "expected a JSON object. Write one on each line.")
            rows.append(JsonRow(fields, path, line))
        at = _skip(text, end)
    return rows


def _skip(text: str, at: int) -> int:
    blank = _BETWEEN_VALUES.match(text, at)
    return blank.end() if blank else at


def _unpacked(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            is_packed = file.peek(2)[:2] == _GZIP_MARK
            data = (gzip.GzipFile(fileobj=file) if is_packed else file).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read ({cause}). Check the file.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} holds more than 512 MiB. Split it.")
    return data
