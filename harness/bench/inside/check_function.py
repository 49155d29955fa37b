"""Plays either side of a HumanEval-style check: the `check` function, or the answer under it."""

from __future__ import annotations

import builtins
import collections
import collections.abc
import itertools
import json
import os
import random
import sys
import traceback
import types
from decimal import Decimal
from fractions import Fraction

TYPE_CHECKING = False  # This starts twice for each trial, so it imports little.
if TYPE_CHECKING:
    from typing import Any, Callable

_LONGEST_ITERATOR = 1_000_000
_COLLECTIONS: dict[str, Any] = {
    kind.__name__: kind for kind in (list, tuple, set, frozenset, collections.deque)
}
_AS_TEXT: dict[str, Any] = {kind.__name__: kind for kind in (complex, Decimal, Fraction)}
# The protocol gets descriptors of its own, so that what the code prints or reads cannot garble it.
_QUESTIONS, _ANSWERS = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")


class CannotSend(BaseException):
    """Not an Exception, so that the check's own handlers let it through."""


class Opaque:
    """Stands for an object that is not data. It equals nothing, whatever the original claims."""

    def __init__(self, name: str, truth: bool) -> None:
        self.name, self.truth = name, truth

    def __bool__(self) -> bool:
        return self.truth

    def __repr__(self) -> str:
        return f"<a {self.name}>"


def pack(value: Any, otherwise: Callable[[Any], Any]) -> Any:
    """A subclass travels as its base, so the comparison is the base's."""
    if value is None or isinstance(value, (bool, float, str)):
        return value
    if isinstance(value, int):
        return {"int": hex(value)}
    if isinstance(value, (bytes, bytearray)):
        return {"bytes": value.hex()}
    if isinstance(value, dict):
        return {"dict": [[pack(k, otherwise), pack(v, otherwise)] for k, v in value.items()]}
    for name, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return {name: [pack(member, otherwise) for member in value]}
    for name, kind in _AS_TEXT.items():
        if isinstance(value, kind):
            return {name: kind.__str__(value)}
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    return otherwise(value)


def unpack(packed: Any) -> Any:
    if not isinstance(packed, dict):
        return packed
    ((name, body),) = packed.items()
    if name in _COLLECTIONS:
        return _COLLECTIONS[name](map(unpack, body))
    if name in _AS_TEXT:
        return _AS_TEXT[name](body)
    readers: dict[str, Callable[[], Any]] = {
        "int": lambda: int(body, 16),
        "bytes": lambda: bytes.fromhex(body),
        "dict": lambda: {unpack(key): unpack(value) for key, value in body},
        "range": lambda: range(*body),
        "iterator": lambda: iter([unpack(member) for member in body]),
        "opaque": lambda: Opaque(str(body[0]), bool(body[1])),
    }
    return readers[name]()


def _refuse(value: Any) -> Any:
    raise CannotSend


def _approximate(value: Any) -> Any:
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return pack(value.tolist(), _approximate)
    if isinstance(value, (collections.abc.Iterator, collections.abc.MappingView)):
        members: Any = value
        first = itertools.islice(members, _LONGEST_ITERATOR)
        return {"iterator": [pack(member, _approximate) for member in first]}
    return {"opaque": [type(value).__name__, bool(value)]}


def _say(message: dict[str, Any]) -> None:
    print(json.dumps(message), file=_ANSWERS, flush=True)


def _remote(*args: Any, **kwargs: Any) -> Any:
    _say({"call": pack([args, kwargs], _refuse)})
    reply = json.loads(_QUESTIONS.readline())["reply"]
    if "raised" in reply:
        kinds = (getattr(builtins, name, None) for name in reply["raised"])
        known = (k for k in kinds if isinstance(k, type) and issubclass(k, Exception))
        raise next(known, RuntimeError)(str(reply["message"]))
    for mine, theirs in zip(args, unpack(reply["args"])):  # It may have changed them in place.
        if isinstance(mine, list) and mine != theirs:
            mine[:] = theirs
        elif isinstance(mine, (dict, set)) and mine != theirs:
            mine.clear()
            mine.update(theirs)
    return unpack(reply["returned"])


def _call(function: Any, packed: Any) -> dict[str, Any]:
    args, kwargs = unpack(packed)
    try:
        returned = pack(function(*args, **kwargs), _approximate)
        return {"returned": returned, "args": pack(args, _approximate)}
    except Exception as error:
        return {"raised": [kind.__name__ for kind in type(error).__mro__], "message": str(error)}


def _load(file: str, name: str) -> Any:
    sys.path[0], stem = os.getcwd(), os.path.basename(file).rpartition(".")[0]
    module = sys.modules[stem] = types.ModuleType(stem)
    with open(file, "rb") as source:
        exec(compile(source.read(), file, "exec", dont_inherit=True), vars(module))
    return getattr(module, name)


def _prepared(check: dict[str, str]) -> dict[str, Any]:
    random.seed(0)
    names: dict[str, Any] = {"__name__": "checking"}
    exec(compile(check["preamble"], "prompt", "exec", dont_inherit=True), names)
    return names


def _sends_more_than_data(check: dict[str, str]) -> bool:
    """Asked of the reference, or an answer could bring about being checked from within."""
    reference = _prepared(check)[check["function"]]

    def probe(*args: Any, **kwargs: Any) -> Any:
        pack([args, kwargs], _refuse)
        return reference(*args, **kwargs)

    try:
        _check(check, probe)
    except CannotSend:
        return True
    return False


def _check(check: dict[str, str], function: Any) -> dict[str, Any]:
    names = _prepared(check)
    names[check["function"]] = function
    exec(compile(check["source"], "test", "exec", dont_inherit=True), names)
    try:
        names["check"](function)
    except AssertionError as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == "test"]
        line = check["source"].split("\n")[(frames[-1].lineno or 1) - 1].strip() if frames else ""
        return {"failure": f"{traceback.format_exc()}does not hold: {line}"}
    return {"passed": True}


def main() -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
    function = _remote
    for line in iter(_QUESTIONS.readline, ""):
        message = json.loads(line)
        try:
            if "load" in message:
                function = _load(message["load"], message["function"])
                _say({})
            elif "call" in message:
                _say(_call(function, message["call"]))
            else:
                _say(_check(message["check"], function))
        except CannotSend:
            is_the_tests_way = _sends_more_than_data(message["check"])
            _say({"cannot_send": is_the_tests_way, "failure": "it gave back more than data"})
        except BaseException as error:
            _say({"failure": traceback.format_exception_only(type(error), error)[-1].strip()})


if __name__ == "__main__":
    main()
