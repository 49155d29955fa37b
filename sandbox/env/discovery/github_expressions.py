"""Evaluates the `${{ }}` expressions of GitHub workflows, as far as their values can be known."""

import json
import re
from collections.abc import Mapping
from typing import Any

from proofmill.sandbox.env.discovery.traced_calls import UNKNOWN, as_text, bounded

_TOKEN = re.compile(r"'(?:[^']|'')*+'|-?\d[\d.]*|[\w-]+|[=!<>]=|&&|\|\||\S")
_EXPRESSION = re.compile(r"\$\{\{((?:'[^']*+'|(?!\$\{\{)[^'}])*+)\}\}")
_MAX_TOKENS = 300
_CONSTANTS = {"true": True, "false": False, "null": None}
_STATUS_FUNCTIONS = {"success": True, "always": True, "failure": False, "cancelled": False}


class PartlyKnown(dict[str, Any]):
    """A context such as `github`, in which a missing member is unknown rather than null."""


def fill(value: Any, contexts: Mapping[str, Any]) -> Any:
    """Return a value with its expressions replaced. One that stands alone keeps its type."""
    if not isinstance(value, str) or "${{" not in value:
        return value
    if bounded(value) != value or value.count("${{") > _MAX_TOKENS:
        return UNKNOWN
    alone = _EXPRESSION.fullmatch(value.strip())
    if alone:
        return evaluate(alone[1], contexts)
    return bounded(_EXPRESSION.sub(lambda found: as_text(evaluate(found[1], contexts)), value))


def is_false(condition: object, contexts: Mapping[str, Any]) -> bool:
    """Return whether an `if` is known not to hold."""
    if not isinstance(condition, str):
        return condition is False
    if "${{" in condition:
        return not fill(condition, contexts)
    return not evaluate(condition, contexts)


def evaluate(expression: str, contexts: Mapping[str, Any]) -> Any:
    """Return an expression's value. It is `UNKNOWN` also if the expression is not valid."""
    tokens = _TOKEN.findall(bounded(expression))
    if len(tokens) > _MAX_TOKENS:
        return UNKNOWN
    parser = _Parser(tokens, contexts)
    try:
        value = parser.disjunction()
    except (IndexError, ValueError, RecursionError):
        return UNKNOWN
    return UNKNOWN if parser.tokens else value


def _is_unknown(value: object) -> bool:
    if isinstance(value, list):
        return any(_is_unknown(member) for member in value)
    return isinstance(value, str) and UNKNOWN in value


class _Parser:
    """Evaluates as it parses. The methods go from the weakest operator to the strongest."""

    def __init__(self, tokens: list[str], contexts: Mapping[str, Any]) -> None:
        self.tokens = tokens
        self._contexts = contexts

    def _take(self, *wanted: str) -> str | None:
        if self.tokens and self.tokens[0] in wanted:
            return self.tokens.pop(0)
        return None

    def disjunction(self) -> Any:
        value = self._conjunction()
        while self._take("||"):
            other = self._conjunction()
            value = value or other
        return value

    def _conjunction(self) -> Any:
        value = self._comparison()
        while self._take("&&"):
            other = self._comparison()
            if _is_unknown(value) and other:
                value = UNKNOWN
            elif value:
                value = other
        return value

    def _comparison(self) -> Any:
        left = self._negation()
        operator = self._take("==", "!=", "<", "<=", ">", ">=")
        if operator is None:
            return left
        right = self._negation()
        texts = [as_text(left).lower(), as_text(right).lower()]
        if _is_unknown(texts):
            return UNKNOWN
        if operator in ("==", "!="):
            is_equal = texts[0] == texts[1] or (not left and not right)
            return is_equal == (operator == "==")
        difference = float(texts[0]) - float(texts[1])
        if difference == 0:
            return "=" in operator
        return (difference < 0) == ("<" in operator)

    def _negation(self) -> Any:
        if not self._take("!"):
            return self._member()
        value = self._negation()
        return UNKNOWN if _is_unknown(value) else not value

    def _member(self) -> Any:
        value = self._atom()
        while True:
            if self._take("."):
                value = _get(value, self.tokens.pop(0))
            elif self._take("["):
                value = _get(value, as_text(self.disjunction()))
                self._take("]")
            else:
                return value

    def _atom(self) -> Any:
        token = self.tokens.pop(0)
        if token == "(":
            value = self.disjunction()
            self._take(")")
            return value
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if re.match(r"-?\d", token):
            return token
        if not self._take("("):
            return _CONSTANTS.get(token, self._contexts.get(token, UNKNOWN))
        args = []
        while not self._take(")"):
            args.append(self.disjunction())
            self._take(",")
        return _call(token.lower(), args)


def _get(value: object, key: str) -> Any:
    if _is_unknown(value) or UNKNOWN in key or isinstance(value, list):
        return UNKNOWN
    if not isinstance(value, dict):
        return None
    for name, member in value.items():
        if name.lower() == key.lower():
            return member
    return UNKNOWN if isinstance(value, PartlyKnown) else None


def _call(function: str, args: list[Any]) -> Any:
    if _is_unknown(args):
        return UNKNOWN
    texts = [as_text(arg).lower() for arg in args]
    match function, args:
        case "contains", [list(members), _]:
            return texts[1] in [as_text(member).lower() for member in members]
        case "contains", [_, _]:
            return texts[1] in texts[0]
        case "startswith", [_, _]:
            return texts[0].startswith(texts[1])
        case "endswith", [_, _]:
            return texts[0].endswith(texts[1])
        case "format", [str(template), *values]:
            filled = re.sub(r"\{(\d)\}", lambda at: as_text(values[int(at[1])]), template, count=20)
            return bounded(filled)
        case "join", [list(members), str(separator)] if len(separator) < 10:
            return bounded(separator.join(as_text(member) for member in members))
        case "fromjson", [str(text)]:
            return json.loads(text, parse_float=str, parse_int=str)
    return _STATUS_FUNCTIONS.get(function, UNKNOWN)
