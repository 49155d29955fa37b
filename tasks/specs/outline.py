"""Markdown as a tree of headings, list items and paragraphs, with its spelling evened out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from markdown_it.tree import SyntaxTreeNode

from proofmill.tasks.specs.markup import parse, wording

_CHECKBOX = re.compile(r"\[([ xX~-]?)\] +")
_DECORATION = re.compile(r"^[\W\d_]+|[(\[][^()\[\]]*[)\]]|[*_:]")
# Plain text puts one requirement on each line, which Markdown takes for a single paragraph.
_OWN_LINE = re.compile(
    r"(?:\[?[A-Z][A-Z-]{0,20}\d[\w.]{0,12}(?:[\]:)]| [-\u2013\u2014A-Z])|\d+\.\d+\.? [A-Z])"
)
_OWNER = re.compile(r"requirement ?[:\d]|user story \d", re.IGNORECASE)
_OWNED = re.compile(r"scenario:|acceptance (criteria|scenarios)", re.IGNORECASE)


@dataclass
class Part:
    kind: Literal["heading", "item", "paragraph", "row", "code"]
    text: str
    line: int
    children: list["Part"] = field(default_factory=list)
    number: int | None = None
    """As written before an item of a numbered list."""
    lead: str = ""
    """The line that introduces an item's list."""
    is_ticked: bool = False

    @property
    def whole(self) -> str:
        return joined([part.text for part in self.walk()])

    @property
    def body(self) -> str:
        return joined([child.whole for child in self.children])

    @property
    def lines(self) -> frozenset[int]:
        return frozenset(part.line for part in self.walk())

    def walk(self) -> Iterator["Part"]:
        yield self
        for child in self.children:
            yield from child.walk()


def joined(texts: Sequence[str]) -> str:
    filled = [text for text in texts if text]
    ended = [text if text[-1] in ".,:;?!" else f"{text};" for text in filled[:-1]]
    return " ".join([*ended, *filled[-1:]])


def topic(title: str) -> str:
    """A heading without its number, emoji, case or remark in brackets."""
    return " ".join(_DECORATION.sub(" ", title[:200]).lower().split())


def is_struck(text: str) -> bool:
    return re.fullmatch(r"~~[^~]*~~\W*(\(.*\))?", text) is not None


def outline(text: str) -> Part:
    root = Part("heading", "", 0)
    above: list[tuple[float, Part]] = [(0, root)]
    for node in SyntaxTreeNode(parse(text)).children:
        if node.type != "heading":
            _add(node, above[-1][1].children)
            continue
        heading = Part("heading", _text(node), _line(node))
        level = float(node.tag[1])
        if _OWNED.match(heading.text) and any(
            n == level and _OWNER.match(p.text) for n, p in above
        ):
            level += 0.5  # Written with one # too few.
        while above[-1][0] >= level:
            above.pop()
        above[-1][1].children.append(heading)
        above.append((level, heading))
    return root


def _add(node: SyntaxTreeNode, parts: list[Part]) -> None:
    if node.type in ("bullet_list", "ordered_list"):
        before = parts[-1] if parts else None
        lead = before.lead if before and before.kind in ("paragraph", "item") else ""
        parts += [_item(item, lead) for item in node.children]
    elif node.type in ("paragraph", "heading"):
        parts += _paragraphs(node)
    elif node.type in ("fence", "code_block"):
        parts.append(Part("code", f"```{node.content.strip()}```", _line(node)))
    elif node.type == "tr":
        first, *others = [_text(cell) for cell in node.children]
        parts.append(Part("row", f"{first}: {joined(others)}", _line(node)))
    else:
        for child in node.children:
            _add(child, parts)


def _item(node: SyntaxTreeNode, lead: str) -> Part:
    blocks = node.children
    text = _text(blocks[0]) if blocks and blocks[0].type == "paragraph" else ""
    item = Part("item", text, _line(node), number=int(node.info) if node.info else None, lead=lead)
    if box := _CHECKBOX.match(text):
        item.text, item.is_ticked = text[box.end() :], box[1] in ("x", "X")
    for block in blocks[1 if text else 0 :]:
        _add(block, item.children)
    return item


def _paragraphs(node: SyntaxTreeNode) -> list[Part]:
    lines = wording(node.children[0].to_tokens()[0]).split("\n")
    starts = [n for n, line in enumerate(lines) if not n or _OWN_LINE.match(line)]
    return [
        Part("paragraph", " ".join(lines[start:end]), _line(node) + start, lead=lines[end - 1])
        for start, end in zip(starts, [*starts[1:], len(lines)], strict=True)
    ]


def _text(node: SyntaxTreeNode) -> str:
    return wording(node.children[0].to_tokens()[0]).replace("\n", " ")


def _line(node: SyntaxTreeNode) -> int:
    return node.map[0] + 1 if node.map else 0
