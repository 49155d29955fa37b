"""The title and text of a spec in one file, or on standard input."""

import io
from pathlib import Path

import pytest

from proofmill.tasks.errors import InputError
from proofmill.tasks.spec.load import load_spec
from proofmill.tasks.spec.model import Spec


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "signup.md").write_text(text, encoding="utf-8")
        return load_spec(tmp_path / "signup.md")

    return load


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("Intro\n\n## Add **the** `form` ##\n", "Add the form"),
        ("Sign-up\n=======\n", "Sign-up"),
        ("```sh\n# comment\n```\n~~~\n# another\n~~~\n# Real\n", "Real"),
        ("Only text.\n", "signup"),
        ("---\n\nA rule above and below.\n\n---\n", "signup"),
    ],
)
def test_title_and_unchanged_text(load, text, title):
    assert load(text) == Spec(title, text)


@pytest.mark.parametrize(
    ("front", "title"),
    [
        ("---\ntitle: 1.10\ntags: [a]\n---", "1.10"),
        ("---\n# note\ntitle: Shop: sign-up\n...", "Shop: sign-up"),
        ('+++\ntitle = "Toml"\n+++', "Toml"),
        ("---\nauthor: Ada\n---", "Heading"),
        ("---\n---", "Heading"),
    ],
)
def test_front_matter_is_dropped(load, front, title):
    assert load(f"{front}\n\n# Heading\n\n---\nEnd\n") == Spec(title, "# Heading\n\n---\nEnd\n")


@pytest.mark.parametrize("text", ["", " \n\n", "---\ntitle: A\n---\n"])
def test_an_empty_spec_is_refused(load, text):
    with pytest.raises(InputError, match=r"signup\.md: the spec is empty"):
        load(text)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("Do é\r\n".encode("utf-16"))))
    assert load_spec(Path("-")) == Spec("spec", "Do é\n")
