"""Expands the words of a shell command, and works out what `test` and a few filters give."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from proofmill.sandbox.env.discovery.traced_calls import UNKNOWN, Context, bounded
from proofmill.sandbox.git.tree import Tree

_EXPANSIONS = ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion")
_PARAMETER = re.compile(r"\$\{?(\w+(?:\[[@*0]\])?|[@*#?])(:?[-=+?]|//?|:1$)?(.*)", re.DOTALL)
_PLAIN_VARIABLE = re.compile(r"\$(\w+|[@*])|\$\{(\w+)\}")
# Marks, within a word, a space that separates fields and a character that makes a pattern.
_BREAK = "\ue001"
_GLOB = "\ue002"
_MAX_FIELDS = 1000


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


@dataclass(frozen=True)
class Expander:
    """Turns the nodes of words into text."""

    lookup: Callable[[str], str | None]
    """Returns a variable's value, or None if it is not set."""
    output_of: Callable[[Node], str]
    args: Sequence[str]

    def value(self, node: Node | None) -> str:
        """Return a word as one text, as in an assignment."""
        if node is None:
            return ""
        return bounded(self._expand(node).replace(_BREAK, " ").replace(_GLOB, ""))

    def fields(self, nodes: Sequence[Node], glob: Callable[[str], list[str]]) -> list[str]:
        """Return the arguments that these words become."""
        text = ""
        end = None
        for node in nodes:
            if node.start_byte != end:  # The parser cuts some single words in two.
                text += _BREAK
            text = bounded(text + self._expand(node))
            end = node.end_byte
        fields = []
        for field in filter(None, text.split(_BREAK)):
            plain = field.replace(_GLOB, "")
            if f"{_GLOB}*" in field:
                fields += glob(plain) or [plain]
            else:
                fields.append(plain)
        if len(fields) > _MAX_FIELDS:
            return [fields[0], UNKNOWN]
        return fields

    def _expand(self, node: Node) -> str:
        text = text_of(node)
        if node.type == "raw_string":
            return text[1:-1] or _GLOB  # The mark keeps an empty argument from being dropped.
        if node.type == "string":
            return self._quoted(node)
        if node.type in _EXPANSIONS:
            return re.sub(r"\s+", _BREAK, self._substitute(node))
        if node.type in ("concatenation", "command_name"):
            return bounded("".join(self._expand(child) for child in node.children))
        if node.type == "array":
            return bounded(" ".join(self.value(child) for child in node.named_children))
        if node.named_children or node.type == "ansi_c_string":
            return UNKNOWN
        return re.sub(r"\\(.)", r"\1", re.sub(r"(?<!\\)\*", f"{_GLOB}*", text))

    def _quoted(self, node: Node) -> str:
        source = node.text or b""
        if source in (b'"$@"', b'"${@}"'):
            return _BREAK.join(self.args)
        if re.fullmatch(rb'"\$\{\w+\[@\]\}"', source):
            return self._expand(node.named_children[0])
        text = ""
        position = source.find(b'"') + 1
        for child in node.children:
            if child.type in _EXPANSIONS:
                # The parser counts the space before an expansion as part of it.
                start = child.end_byte - node.start_byte - len((child.text or b"").lstrip())
                text = bounded(text + _unescape(source[position:start]) + self._substitute(child))
                position = child.end_byte - node.start_byte
        return text + _unescape(source[position:-1]) or _GLOB

    def _substitute(self, node: Node) -> str:
        if node.type == "command_substitution":
            return self.output_of(node)
        text = text_of(node).strip()
        parts = _PARAMETER.fullmatch(text.removesuffix("}"))
        if parts is None:
            return UNKNOWN
        name, operator, operand = parts.groups("")
        value = self._parameter(name.partition("[")[0])
        if not operator and operand:
            return UNKNOWN
        return _apply(value, operator, self._operand(operand))

    def _parameter(self, name: str) -> str | None:
        if name in ("@", "*"):
            return " ".join(self.args) or None
        if name == "#":
            return str(len(self.args))
        if name == "?":
            return "0"
        if re.fullmatch(r"[1-9]", name):
            return next(iter(self.args[int(name) - 1 :]), None)
        return self.lookup(name)

    def _operand(self, text: str) -> str:
        """Return the `word` of `${NAME:-word}`."""
        if re.search(r"\$\(|`|\$\{\w*[^\w}]", text) or text.count("$") > 20:
            return UNKNOWN
        filled = _PLAIN_VARIABLE.sub(lambda name: self._parameter(name[1] or name[2]) or "", text)
        return re.sub(r"[\"']", "", filled)


def _unescape(text: bytes) -> str:
    return re.sub(r'\\([$`"\\])', r"\1", text.decode(errors="replace"))


def _apply(value: str | None, operator: str, operand: str) -> str:
    """Return `${NAME<operator><operand>}`."""
    is_set = bool(value) or (value is not None and not operator.startswith(":"))
    if operator.endswith(("-", "=")) and not is_set:
        return operand
    if value and UNKNOWN in value and operator:
        return UNKNOWN
    if operator.endswith("+"):
        return operand if is_set else ""
    if operator.startswith("/"):
        old, _, new = operand.replace("\\", "").partition("/")
        if not old or len(new) > 100 or re.search(r"[*?\[#%]", old):
            return UNKNOWN
        return (value or "").replace(old, new, 1 if operator == "/" else -1)
    return value or ""


def filtered(text: str, argv: Sequence[str]) -> str:
    """Return a command's output for this input, in the uses that turn `3.9` into `py39`."""
    match argv:
        case ["tr", "-d", characters] if len(characters) < 3:
            return "".join(character for character in text if character not in characters)
        case ["sed", *_, "s/\\.//" | "s/\\.//g" as script]:
            return text.replace(".", "", -1 if script.endswith("g") else 1)
    return UNKNOWN


def holds(words: Sequence[str], tree: Tree, context: Context) -> bool | None:
    """Return whether the arguments of `test` or `[[` hold, or None if that cannot be known."""
    for operators, decisive in ((("||", "-o"), True), (("&&", "-a"), False)):
        for place, word in enumerate(words):
            if word in operators:
                sides = [holds(side, tree, context) for side in (words[:place], words[place + 1 :])]
                if decisive in sides:
                    return decisive
                return None if None in sides else not decisive
    if words and words[0] == "!":
        return negated(holds(words[1:], tree, context))
    if any(UNKNOWN in word for word in words):
        return None
    return _simple_test(words, tree, context)


def _simple_test(words: Sequence[str], tree: Tree, context: Context) -> bool | None:
    match words:
        case []:
            return False
        case [text] | ["-n", text]:
            return bool(text)
        case ["-z", text]:
            return not text
        case ["-e" | "-f" | "-d" | "-x" | "-r" | "-s", written]:
            path = context.path(written)
            return None if path == UNKNOWN else path in tree or path in tree.folders
        case [left, "=" | "==" | "-eq", right]:
            return fnmatch.fnmatchcase(left, right)
        case [left, "!=" | "-ne", right]:
            return not fnmatch.fnmatchcase(left, right)
        case [left, "-gt", "0"]:
            return left != "0"
    return None


def negated(status: bool | None) -> bool | None:
    return None if status is None else not status
