"""The spec: what a person asks for, in free Markdown or plain text."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt

from proofmill.tasks.errors import InputError
from proofmill.tasks.text import read_stream, read_text
from proofmill.tasks.toml_reader import read_toml
from proofmill.tasks.yaml_reader import read_yaml

# The first entry must look like a key, or `---` is a horizontal rule and what follows is content.
_FRONT_MATTER = re.compile(
    r"""\s*(?P<fence>---|\+\+\+)[ \t]*\n
    (?P<entries>(?:(?:[ \t]*(?:\#.*)?\n)*+["']?[\w.-]+["']?[ \t]*[:=](?:.*\n)+?)??)
    (?:(?P=fence)|\.\.\.)[ \t]*(?:\n|\Z)""",
    re.VERBOSE,
)
_TITLE_LINE = re.compile(r"^title[ \t]*[:=](.*)$", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Spec:
    title: str
    text: str
    requirements: dict[str, str] = field(default_factory=dict)
    """Those that the spec itself numbers or names, by its own ids. Free text has none."""
    unknowns: dict[str, str] = field(default_factory=dict)
    """Questions that the spec marks as unanswered, by the id of the requirement they belong to."""


def load_spec(path: Path) -> Spec:
    """Read a spec from a file, or from standard input if the path is `-`."""
    if str(path) == "-":
        source, fallback = "standard input", "spec"
        text = read_stream(sys.stdin.buffer, source, "spec") if sys.stdin else ""
    else:
        source, fallback = str(path), path.stem
        text = read_text(path, "spec")
    title = ""
    if front := _FRONT_MATTER.match(text):
        title = _stated_title(front["entries"], toml=front["fence"] == "+++")
        text = text[front.end() :]
    if not text.strip():
        raise InputError(f"{source}: the spec is empty. Describe what should be built.")
    text = re.sub(r"\A\s*\n", "", text).rstrip() + "\n"
    return Spec(" ".join((title or _first_heading(text) or fallback).split()), text)


def _stated_title(entries: str, *, toml: bool) -> str:
    try:
        document = (read_toml if toml else read_yaml)(entries, "front matter")
    except InputError:
        # Front matter belongs to other tools, so a slip in it is no reason to refuse the spec.
        line = _TITLE_LINE.search(entries)
        return line[1].strip(" \t\"'") if line else ""
    title = document.child("title") or document.child("Title")
    return title.text.strip() if title and title.value is not None else ""


def _first_heading(text: str) -> str:
    tokens = MarkdownIt().parse(text)
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            words = "".join(
                " " if part.type == "softbreak" else part.content
                for part in tokens[index + 1].children or ()
                if part.type in ("text", "code_inline", "softbreak")
            )
            if words.strip():
                return words
    return ""
