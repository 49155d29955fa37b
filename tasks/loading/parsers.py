"""JSON to a document. YAML parsers refuse some valid JSON, such as that indented with tabs."""

import json
import re
import tomllib
import warnings
from collections.abc import Iterator
from dataclasses import replace

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from proofmill.tasks.errors import KeyPath, quote
from proofmill.tasks.loading.document import (
    MAX_DEPTH,
    MAX_VALUES,
    TOO_DEEP,
    TOO_LARGE,
    Node,
    duplicate_key,
    error_at,
    from_data,
    plain_scalar,
    within_limits,
)
from proofmill.tasks.loading.markdown_fences import unfenced

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]\n]|[^\s{}\[\],:]+')
_Token = tuple[str, int]


def read_json(text: str, source: str) -> Node:
    """Raises `json.JSONDecodeError` for text that is not JSON, which may still be YAML."""
    try:
        json.loads(text, parse_int=str)
    except RecursionError:
        raise error_at(source, None, TOO_DEEP) from None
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
        raise error_at(source, line, TOO_DEEP)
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
                raise error_at(source, token[1], duplicate_key(key, entries[key]))
            entries[key] = replace(_node(next(rest), rest, depth + 1, source), line=token[1])
        return Node(entries, line=line)
    if text.startswith('"'):
        string = json.loads(text)
        return Node(string, string, line)
    if text in ("NaN", "Infinity", "-Infinity"):
        return Node(float(text), text, line)
    return plain_scalar(text, line)


# TOML to a document.

_PART = r"""[\w-]++|"[^"]*+"|'[^']*+'"""
_KEY = rf"(?:{_PART})(?:\s*+\.\s*+(?:{_PART}))*+"
_HEADER = re.compile(rf"\s*+\[\[?\s*+({_KEY})\s*+\]\]?\s*+(?:#|$)")
_ENTRY = re.compile(rf"\s*+({_KEY})\s*+=")


def read_toml(text: str, source: str) -> Node:
    text = unfenced(text)
    try:
        # `python = 3.10` must not become 3.1 where text is meant.
        data = tomllib.loads(text, parse_float=lambda written: Node(float(written), written))
    except RecursionError:
        raise error_at(source, None, TOO_DEEP) from None
    except ValueError as error:
        at = re.search(r"at line (\d+)", str(error))
        line = int(at[1]) if at else text.rstrip().count("\n") + 1
        fix = "Write each key once, as key = value, with quotes around text."
        fix = no_break_space_hint(text, line) or fix
        raise error_at(source, line, f"not valid TOML: {error}. {fix}") from None
    return from_data(data, source, _lines(text))


def _lines(text: str) -> dict[KeyPath, int]:
    """Where each key first appears. `tomllib` keeps no positions; these serve messages only."""
    lines: dict[KeyPath, int] = {}
    table: KeyPath = ()
    for number, line in enumerate(text.split("\n"), start=1):
        if header := _HEADER.match(line):
            place = table = _parts(header[1])
        elif entry := _ENTRY.match(line):
            place = (*table, *_parts(entry[1]))
        else:
            continue
        for length in range(1, len(place) + 1):
            lines.setdefault(place[:length], number)
    return lines


def _parts(key: str) -> KeyPath:
    return tuple(part.strip("\"'") for part in re.findall(_PART, key)[:10])


# YAML 1.2 to a document, built from parser events so that scalars keep their spelling.

_CORE = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", _CORE + "str", _CORE + "timestamp")
_TYPED_TAGS = tuple(_CORE + name for name in ("int", "float", "bool", "null", "seq", "map"))
_QUOTE_IT = "Check the indentation, and put quotes around text that holds : # , [ ] { } or a quote."


def read_yaml(text: str, source: str) -> Node:
    try:
        with warnings.catch_warnings(action="ignore"):
            root = _Builder(YAML(typ="safe", pure=True).parse(text), source).document()
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        fix = "Remove it, or write it as an escape inside double quotes."
        raise error_at(source, line, f"YAML forbids U+{error.character:04X}. {fix}") from None
    except MarkedYAMLError as error:
        raise error_at(source, *_explain(error, text)) from None
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        # The scanner lets these out for an impossible escape or an unknown %YAML directive.
        fix = "Check its escapes and directives."
        raise error_at(source, None, f"not valid YAML: {error}. {fix}") from None
    return within_limits(root, source)


def _explain(error: MarkedYAMLError, text: str) -> tuple[int, str]:
    lines = text.split("\n")
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    cause = error.problem
    if error.context and error.context_mark and error.context_mark.line + 1 != line:
        cause += f" ({error.context} from line {error.context_mark.line + 1})"
    fix = no_break_space_hint(text, line) or _QUOTE_IT
    if "\\t" in cause or lines[line - 1].lstrip(" ").startswith("\t"):
        fix = "Use spaces, not tabs."
    elif "escape" in cause:
        fix = "Put text that holds a backslash in single quotes."
    return line, f"not valid YAML: {cause}. {fix}"


class _Builder:
    def __init__(self, stream: Iterator[events.Event], source: str) -> None:
        self.stream = stream
        self.source = source
        self.anchors: dict[str, Node] = {}
        self.values = 0

    def document(self) -> Node:
        found = None
        for event in self.stream:
            if not isinstance(event, events.NodeEvent):
                continue
            node = self.node(event, 0)
            if node.value is None:
                continue
            if found:
                message = "a second document starts here. Remove the `---` above it."
                raise error_at(self.source, node.line, message)
            found = node
        return found or Node(None)

    def node(self, event: events.Event, depth: int) -> Node:
        assert isinstance(event, events.NodeEvent)
        line = event.start_mark.line + 1
        self.count(1, line)
        if depth > MAX_DEPTH:
            raise error_at(self.source, line, TOO_DEEP)
        if isinstance(event, events.AliasEvent):
            return self.alias(event.anchor, line)
        tag = getattr(event, "tag", None)
        if tag and tag not in (*_TEXT_TAGS, *_TYPED_TAGS):
            fix = "If it is text that starts with !, put quotes around it."
            raise error_at(self.source, line, f"the tag {quote(tag)} is not supported. {fix}")
        if isinstance(event, events.ScalarEvent):
            node = _scalar(event, line)
        elif isinstance(event, events.SequenceStartEvent):
            node = Node([self.node(each, depth + 1) for each in self.members()], line=line)
        else:
            node = Node(self.mapping(depth + 1), line=line)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def members(self) -> Iterator[events.Event]:
        while not isinstance(event := next(self.stream), events.CollectionEndEvent):
            yield event

    def alias(self, name: str, line: int) -> Node:
        if name not in self.anchors:
            fix = "Define the anchor above, or put quotes around text that starts with *."
            message = f"the alias {quote('*' + name)} names no finished anchor. {fix}"
            raise error_at(self.source, line, message)
        return self.anchors[name]

    def mapping(self, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        inherited: dict[str, Node] = {}
        for event in self.members():
            key = self.node(event, depth)
            if isinstance(key.value, dict | list):
                raise error_at(self.source, key.line, f"a key must be text. {_QUOTE_IT}")
            value = replace(self.node(next(self.stream), depth), line=event.start_mark.line + 1)
            if key.text == "<<" and not getattr(event, "style", None):
                self.inherit(value, inherited)
            elif key.text in own:
                raise error_at(self.source, value.line, duplicate_key(key.text, own[key.text]))
            else:
                own[key.text] = value
        return inherited | own

    def inherit(self, merged: Node, inherited: dict[str, Node]) -> None:
        for parent in merged.value if isinstance(merged.value, list) else [merged]:
            if not isinstance(parent.value, dict):
                message = "`<<` merges mappings only. Give it an alias of one, or a list of those."
                raise error_at(self.source, merged.line, message)
            self.count(len(parent.value) + 1, merged.line)
            for key, value in parent.value.items():
                inherited.setdefault(key, value)

    def count(self, values: int, line: int | None) -> None:
        self.values += values
        if self.values > 2 * MAX_VALUES:  # Keys are counted here too.
            raise error_at(self.source, line, TOO_LARGE)


def _scalar(event: events.ScalarEvent, line: int) -> Node:
    if event.tag == _CORE + "float" and event.value.lstrip("+-").isdecimal():
        return Node(plain_scalar(event.value + ".0").value, event.value, line)
    if event.tag in _TYPED_TAGS or not (event.style or event.tag):
        return plain_scalar(event.value, line)
    # The scanner leaves an escaped surrogate pair as two halves.
    text = event.value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
    return Node(text, text, line)


def no_break_space_hint(text: str, line: int) -> str | None:
    """For a syntax error on that line. A parser may notice one a line late."""
    for number, written in enumerate(text.split("\n")[:line], start=1):
        if number >= line - 1 and "\xa0" in written:
            return f"Line {number} holds a no-break space. Replace it with an ordinary one."
    return None
