"""The manual's pages and code blocks, and which of the blocks a test uses."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
_PATHS = [
    path for folder in (".", "docs", "docs/reference") for path in ROOT.glob(f"{folder}/*.md")
]
PAGES = {path.name: path for path in sorted(_PATHS)}
assert len(PAGES) == len(_PATHS), "Two pages have the same file name."
USED = set()


@dataclass(frozen=True)
class Block:
    name: str
    """`page.md#heading` for a section's first block, then `page.md#heading:2` and so on."""
    language: str
    text: str

    @property
    def commands(self):
        lines = self.text.replace("\\\n", "").splitlines()
        return [line for line in lines if line.strip() and not line.startswith("#")]


def text_of(page):
    return PAGES[page].read_text("utf-8")


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def _blocks_of(page):
    tokens, section, seen = MarkdownIt().parse(text_of(page)), page, Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            section = f"{page}#{anchor_of(tokens[index + 1].content)}"
        elif token.type in ("fence", "code_block"):
            seen[section] += 1
            name = section if seen[section] == 1 else f"{section}:{seen[section]}"
            yield Block(name, token.info, token.content)


BLOCKS = {block.name: block for page in PAGES for block in _blocks_of(page)}


def uses(**names):
    """Hands the test these blocks, each as the argument of that name."""
    USED.update(names.values())
    blocks = pytest.param(*(BLOCKS[name] for name in names.values()), id=min(names.values()))
    return pytest.mark.parametrize(list(names), [blocks])


def uses_each(language, but=()):
    """Runs the test on each `block` in this language."""
    names = [name for name, b in BLOCKS.items() if b.language == language and name not in but]
    USED.update(names)
    return pytest.mark.parametrize("block", [BLOCKS[name] for name in names], ids=names)
