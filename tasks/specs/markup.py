"""Parses Markdown, less what does not change its meaning: comments, bold, odd spaces."""

import re
import textwrap
import unicodedata

from markdown_it import MarkdownIt
from markdown_it.token import Token

_SPACES = str.maketrans("\xa0\u202f\u3000", "   ", "\u200b\u2060\ufeff\xad")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PASTED_BULLET = re.compile(r"(?m)^([ \t]*)[\u2022\u25e6\u25aa\u25cf\u2013\uf0b7][ \t]+")
_SPAN_OR_COMMENT = re.compile(r"`[^`\n]*`|<!--(?:(?!<!--|-->).)*+-->", re.DOTALL)
_DEEPEST = 49  # A list in a list is two levels deeper.


class TooDeep(Exception):
    pass


def parse(text: str) -> list[Token]:
    text = textwrap.dedent(unicodedata.normalize("NFC", _COLOUR.sub("", text)).translate(_SPACES))
    text = _PASTED_BULLET.sub(r"\1- ", _without_comments(text) if "<!--" in text else text)
    # With HTML off, `<name>` stays a word and `<details>` hides no list.
    options = {"html": False, "maxNesting": _DEEPEST + 10}
    tokens = MarkdownIt("commonmark", options).enable("table").parse(text)
    # The parser would drop what lies deeper, without a word.
    if any(part.level > _DEEPEST for token in tokens for part in (token, *(token.children or ()))):
        raise TooDeep
    return tokens


def _without_comments(text: str) -> str:
    """Line numbers stay."""
    lines, pieces, done = text.split("\n"), [], 0
    for token in MarkdownIt().disable("inline").parse(text):
        if token.type == "fence" and token.map:
            start, end = token.map
            pieces += [*_uncommented(lines[done:start]), *lines[start:end]]
            done = end
    return "\n".join([*pieces, *_uncommented(lines[done:])])


def _uncommented(lines: list[str]) -> list[str]:
    def blank(found: re.Match[str]) -> str:
        return found[0] if found[0].startswith("`") else "\n" * found[0].count("\n")

    return _SPAN_OR_COMMENT.sub(blank, "\n".join(lines)).split("\n") if lines else []


def wording(inline: Token) -> str:
    """Code keeps its backticks and its spaces, and a link its address."""
    tokens, pieces, closers = inline.children or [], [""], []
    for index, token in enumerate(tokens):
        if token.type == "code_inline":
            pieces.append(f"{token.markup}{token.content}{token.markup}")
        elif token.type in ("softbreak", "hardbreak"):
            pieces.append("\n")
        elif token.type == "link_open":
            closers.append("" if token.markup == "autolink" else f" ({token.attrs['href']})")
        elif token.nesting == 1:
            before = tokens[index - 1].content if index else ""
            closers.append(_kept_mark(token, before, tokens[index + 1].content))
            pieces.append(closers[-1])
        elif token.nesting == -1:
            pieces.append(closers.pop())
        else:
            pieces.append(re.sub(r"[ \t]+", " ", token.content))
    return "".join(pieces).strip()


def _kept_mark(token: Token, before: str, inside: str) -> str:
    """`2**3 + 4**2`, `a*b*c` and `__init__` only look like emphasis."""
    is_name = token.markup == "__" and inside.isidentifier() and inside.islower()
    is_inside_word = re.search(r"[A-Za-z0-9)/.]\Z", before[-1:]) or inside[:1] in (".", "/")
    return token.markup if is_name or is_inside_word else ""
