"""JSON to a document. YAML parsers refuse some valid JSON, such as that indented with tabs."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from proofmill.tasks.document import (
    MAX_DEPTH,
    TOO_DEEP,
    Node,
    duplicate_key,
    plain_scalar,
    refusal,
    within_limits,
)

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]\n]|[^\s{}\[\],:]+')
_Token = tuple[str, int]


def read_json(text: str, source: str) -> Node:
    """Raises `json.JSONDecodeError` for text that is not JSON, which may still be YAML."""
    try:
        json.loads(text, parse_int=str)
    except RecursionError:
        raise refusal(source, None, TOO_DEEP) from None
    # The syntax is now known to be right. This pass adds what `json` drops: lines and spelling.
    tokens = _tokens(text)
    return within_limits(_node(next(tokens), tokens, 0, source), source)


def _tokens(text: str) -> Iterator[_Token]:
    line = 1
    for match in _TOKEN.finditer(text):
        if match[0] == "\n":
            line += 1
        else:
            yield match[0], line


def _node(token: _Token, rest: Iterator[_Token], depth: int, source: str) -> Node:
    text, line = token
    if depth > MAX_DEPTH:
        raise refusal(source, line, TOO_DEEP)
    if text == "[":
        members = []
        while (token := next(rest))[0] != "]":
            members.append(_node(token, rest, depth + 1, source))
        return Node(members, line=line)
    if text == "{":
        entries: dict[str, Node] = {}
        while (token := next(rest))[0] != "}":
            key = json.loads(token[0])
            if key in entries:
                raise refusal(source, token[1], duplicate_key(key, entries[key]))
            entries[key] = replace(_node(next(rest), rest, depth + 1, source), line=token[1])
        return Node(entries, line=line)
    if text.startswith('"'):
        string = json.loads(text)
        return Node(string, string, line)
    if text in ("NaN", "Infinity", "-Infinity"):
        return Node(float(text), text, line)
    return plain_scalar(text, line)
