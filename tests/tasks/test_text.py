import os
from pathlib import Path

import pytest

from proofmill.tasks.errors import InputError
from proofmill.tasks.text_files import MAX_BYTES, decode, read_text


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_encodings_and_line_ends(encoding, mark):
    data = f"{mark}# Café 一 🎉\r\nnext\rlast\n".encode(encoding)
    assert decode(data, "f") == "# Café 一 🎉\nnext\nlast\n"


def test_windows_1252():
    assert decode("„Gruß“ für 5 €".encode("cp1252"), "f") == "„Gruß“ für 5 €"


def test_damaged_utf_8_is_not_garbled():
    with pytest.raises(InputError, match=r"f:2: .* not valid utf-8"):
        decode("é à ü\n".encode() + b"\xe9\n", "f")


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"one\0two\n", bytes(64), b"%PDF-1.7\n"]
)
def test_binary_is_refused(data):
    with pytest.raises(InputError, match="f is a binary file"):
        decode(data, "f")


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "big").write_bytes(b"x" * (MAX_BYTES + 1))
    for name, cause in [
        ("absent", "no such plan file"),
        (".", "is a folder"),
        ("big", "larger than 4 MiB"),
        ("big/below", "cannot read the plan"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_text(tmp_path / name, "plan")


def test_pipe():
    reader, writer = os.pipe()
    os.write(writer, b"piped\r\n")
    os.close(writer)
    try:
        assert read_text(Path(f"/dev/fd/{reader}"), "spec") == "piped\n"
    finally:
        os.close(reader)
