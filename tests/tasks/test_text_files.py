"""Text is read as it was saved, or refused; files are replaced in one step."""

# ruff: noqa: RUF001

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from proofmill.tasks.errors import InputError
from proofmill.tasks.text_files import MAX_BYTES, decode, decode_lossy, read_text, write_atomically


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_encodings_and_line_ends(encoding, mark):
    data = f"{mark}# Café 一 🎉\r\nnext\rlast\n".encode(encoding)
    assert decode(data, "f") == "# Café 一 🎉\nnext\nlast\n"


PLAN = "version: 1\ntasks:\n  - key: shop\n    goal: Show the page to the customer\n    text: {}\n"
WESTERN = [
    *["„Gruß“ für 5 €", "zurück", "über", "äöüß", "Größe: äöüÄÖÜ", "où", "référence", "à", "é"],
    *["Le prix a été réduit de 5 € à Noël", "« déjà payé »", "não é", "Ñandú", "¿Qué año?", "£5"],
    *["il database è stato arrestato", "ÅÅÅÅ-MM-DD", "Hyvää päivää", "Blåbærgrød", "§ 1", "A4×8"],
    *["½ × ¾ ± °C", "• a\n• b", "a\xa0b", "# coding: cp1251\nx = 'é'", "5 m³ of water"],
    *["áéíóúñ", "ÁÉÍÓÚ", "éèàùç"],
]
CYRILLIC = [
    *["Скидка", "Цена", "Корзина пуста", "Скидка 10% для постоянных покупателей", "Ошибка входа"],
    *["Знижка діє до кінця місяця", "Отстъпка за клиенти", "Товар добавлен в корзину"],
]
OTHER_SCRIPTS = ["Zażółć gęślą jaźń", "Děkuji", "Έκπτωση για πελάτες", "割引 あり", "할인 없음"]
SYMBOLS = ["✓ ✗ → ← 🎉", "┌──┐\n│ a│\n└──┘", "#!?*&^%$@!!", "[{}]", "|a|b|\n|-|-|", "x" * 100]


def short_and_long(text):
    """Return the text alone, in a short plan, once in a long plan, and many times over."""
    filler = PLAN.format("It works") * 40
    return [text, PLAN.format(text), filler + PLAN.format(text) + filler, f"{text}\n" * 200]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("sample", ["", *WESTERN, *CYRILLIC, *OTHER_SCRIPTS, *SYMBOLS])
def test_unicode_is_never_taken_for_another_encoding(sample, encoding):
    for text in short_and_long(sample):
        assert decode(text.encode(encoding), "f") == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_wide_encodings_without_a_mark(encoding):
    for sample in (*WESTERN, *CYRILLIC, *OTHER_SCRIPTS, *SYMBOLS):
        text = PLAN.format(sample)
        assert decode(text.encode(encoding), "f") == text


@pytest.mark.parametrize(
    ("sample", "encoding"),
    [(text, "cp1252") for text in WESTERN] + [(text, "cp1251") for text in CYRILLIC],
)
def test_windows_code_pages(sample, encoding):
    for text in short_and_long(sample):
        assert decode(text.encode(encoding), "f") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Zażółć gęślą jaźń", "cp1250"),
        ("Zniżka dla stałych klientów", "cp1250"),
        ("Příliš žluťoučký kůň", "cp1250"),
        ("Скидка для постоянных покупателей", "koi8-r"),
        ("Η έκπτωση ισχύει για όλους τους πελάτες μέχρι το τέλος του μήνα", "cp1253"),
        ("割引はすべてのお客様に適用されます。", "shift_jis"),
        ("折扣适用于所有客户，直到月底为止。", "gbk"),
    ],
)
def test_other_code_pages_are_refused_with_the_fix(text, encoding):
    with pytest.raises(InputError, match=r"f:2: .* Save the file as UTF-8"):
        decode(f"#\n{text}\n".encode(encoding), "f")


@pytest.mark.parametrize(
    ("text", "encoding"), [("Café", "cp1252"), ("Да", "cp1251"), ("Děkuji", "cp1250")]
)
def test_a_guessed_code_page_is_never_silent(text, encoding, caplog):
    decode(PLAN.format(text).encode(encoding), "plan.yaml")

    [warning] = [record for record in caplog.records if record.name.startswith("proofmill")]
    assert warning.levelname == "WARNING"
    assert "plan.yaml is not UTF-8, and was read as cp1252" in warning.getMessage()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_gives_no_warning(encoding, caplog):
    assert decode("Café".encode(encoding), "f") == "Café"
    assert caplog.records == []


def test_decode_lossy_never_refuses():
    assert decode_lossy("Скидка\r\n".encode("cp1251")) == "Скидка\n"
    assert decode_lossy(b"\0\xff\r\n") == "\0\ufffd\n"


def test_damaged_utf_8_is_not_garbled():
    with pytest.raises(InputError, match=r"f:2: .* not valid utf-8"):
        decode("é à ü\n".encode() + b"\xe9\n", "f")


@pytest.mark.parametrize(
    "data",
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"one\0two\n", b"version: 1\n\0", bytes(64), b"%PDF-1.7\n"],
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


def test_a_pipe_can_be_read():
    reader, writer = os.pipe()
    os.write(writer, b"piped\r\n")
    os.close(writer)
    try:
        assert read_text(Path(f"/dev/fd/{reader}"), "spec") == "piped\n"
    finally:
        os.close(reader)


def test_concurrent_atomic_writes_leave_one_whole_file(tmp_path):
    path = tmp_path / "state"
    contents = [letter * 100_000 for letter in "abcdefgh"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda content: write_atomically(path, content), contents))
    assert path.read_text() in contents
    assert list(tmp_path.iterdir()) == [path]


def test_an_atomic_write_escapes_lone_surrogates(tmp_path):
    write_atomically(tmp_path / "state", "é\ud800")
    assert (tmp_path / "state").read_text("utf-8") == "é\\ud800"


def test_a_failed_atomic_write_leaves_no_temporary_file(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError):
        write_atomically(tmp_path / "folder", b"data")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]


def test_an_atomic_write_keeps_the_permissions(tmp_path):
    (tmp_path / "state").touch(mode=0o600)
    write_atomically(tmp_path / "state", "new")
    assert (tmp_path / "state").stat().st_mode & 0o777 == 0o600
