"""The YAML or TOML that other tools put at the top of a Markdown file."""

import re

from proofmill.tasks.errors import InputError
from proofmill.tasks.loading.parsers import read_toml, read_yaml

# The first entry must look like a key, or `---` is a horizontal rule and what follows is content.
_FRONT_MATTER = re.compile(
    r"""\s*(?P<fence>---|\+\+\+)[ \t]*\n
    (?P<entries>(?:(?:[ \t]*(?:\#.*)?\n)*+["']?[\w.-]+["']?[ \t]*[:=](?:.*\n)+?)??)
    (?:(?P=fence)|\.\.\.)[ \t]*(?:\n|\Z)""",
    re.VERBOSE,
)
_TITLE_LINE = re.compile(r"^title[ \t]*[:=](.*)$", re.MULTILINE | re.IGNORECASE)


def split_front_matter(text: str) -> tuple[str, str]:
    """The title that it states, if any, and the text below it."""
    if front := _FRONT_MATTER.match(text):
        return _stated_title(front["entries"], toml=front["fence"] == "+++"), text[front.end() :]
    return "", text


def _stated_title(entries: str, *, toml: bool) -> str:
    try:
        document = (read_toml if toml else read_yaml)(entries, "front matter")
    except InputError:
        # Front matter belongs to other tools, so a slip in it is no reason to refuse the spec.
        line = _TITLE_LINE.search(entries)
        return line[1].strip(" \t\"'") if line else ""
    title = document.child("title") or document.child("Title")
    return title.text.strip() if title and title.value is not None else ""
