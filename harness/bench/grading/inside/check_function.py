"""Runs one side of a HumanEval-style check: the `check` function, or the answer that it calls.

The host sends one JSON message a line, and gets one back:

- `load`: import the answer's function.
- `call`: call that function with the arguments given.
- `check`: run the `check` function. If no answer was loaded, each call that it makes goes to the
  host as a `call` message, and the host's `reply` gives the result.
"""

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

TYPE_CHECKING = False  # This script starts twice for each trial, and `typing` is slow to import.
if TYPE_CHECKING:
    from typing import Any, Callable

_MAX_ITERATOR_LENGTH = 1_000_000
_COLLECTIONS: dict[str, Any] = {
    kind.__name__: kind for kind in (list, tuple, set, frozenset, collections.deque)
}
_AS_TEXT: dict[str, Any] = {kind.__name__: kind for kind in (complex, Decimal, Fraction)}
# The protocol gets descriptors of its own, so that what the code prints or reads cannot garble it.
_FROM_HOST = os.fdopen(os.dup(0))
_TO_HOST = os.fdopen(os.dup(1), "w")


class CannotSend(BaseException):
    """An argument is not plain data. As a BaseException, it gets past the check's own handlers."""


class Garbled(BaseException):
    """A reply is neither a result nor an exception. The check must not take it for either."""


class Opaque:
    """Replaces a returned object that is not data. It equals nothing, unlike the original."""

    def __init__(self, name: str, truth: bool) -> None:
        self.name = name
        self.truth = truth

    def __bool__(self) -> bool:
        return self.truth

    def __repr__(self) -> str:
        return f"<a {self.name}>"


def pack(value: Any, fallback: Callable[[Any], Any]) -> Any:
    """Encode a value as JSON data. `fallback` handles a value of any other type.

    A subclass is encoded as its base type, so it cannot override how it compares.
    """
    if value is None or isinstance(value, (bool, float, str)):
        return value
    if isinstance(value, int):
        return {"int": hex(value)}
    if isinstance(value, (bytes, bytearray)):
        return {"bytes": value.hex()}
    if isinstance(value, dict):
        return {"dict": [[pack(k, fallback), pack(v, fallback)] for k, v in value.items()]}
    for name, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return {name: [pack(member, fallback) for member in value]}
    for name, kind in _AS_TEXT.items():
        if isinstance(value, kind):
            return {name: kind.__str__(value)}
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    return fallback(value)


def unpack(packed: Any) -> Any:
    """Decode what `pack` encoded."""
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
    """Encode a value that is not plain data as nearly as possible."""
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return pack(value.tolist(), _approximate)
    if isinstance(value, (collections.abc.Iterator, collections.abc.MappingView)):
        members: Any = value
        first = itertools.islice(members, _MAX_ITERATOR_LENGTH)
        return {"iterator": [pack(member, _approximate) for member in first]}
    return {"opaque": [type(value).__name__, bool(value)]}


def _send(message: dict[str, Any]) -> None:
    print(json.dumps(message), file=_TO_HOST, flush=True)


def _call_remote(*args: Any, **kwargs: Any) -> Any:
    """Call the answer in the other sandbox, through the host."""
    _send({"call": pack([args, kwargs], _refuse)})
    reply = json.loads(_FROM_HOST.readline())["reply"]
    error, returned, remote_args = _read_reply(reply)
    if error is not None:
        raise error
    # The answer may have changed its arguments in place.
    for local, remote in zip(args, remote_args):
        if isinstance(local, (list, dict, set)) and not isinstance(remote, (list, dict, set)):
            raise Garbled("a garbled answer")
        if isinstance(local, list) and local != remote:
            local[:] = remote
        elif isinstance(local, (dict, set)) and local != remote:
            local.clear()
            local.update(remote)
    return returned


def _read_reply(reply: dict[str, Any]) -> tuple[Exception | None, Any, list[Any]]:
    """Return what the answer raised, or else what it returned and its arguments afterwards."""
    try:
        if reply.keys() == {"raised", "message"}:
            return _builtin_exception(reply["raised"], str(reply["message"])), None, []
        if reply.keys() == {"returned", "args"}:
            return None, unpack(reply["returned"]), list(unpack(reply["args"]))
    except Exception:
        raise Garbled("a garbled answer") from None
    raise Garbled(reply.get("failure", "a garbled answer"))


def _builtin_exception(class_names: list[str], message: str) -> Exception:
    """Return an exception of the first of these classes that is built in."""
    for name in class_names:
        kind = vars(builtins).get(name)
        if isinstance(kind, type) and issubclass(kind, Exception):
            try:
                return kind(message)
            except TypeError:  # It needs more than a message, as UnicodeDecodeError does.
                continue
    return RuntimeError(message)


def _call(function: Any, packed: Any) -> dict[str, Any]:
    """Call the answer, and return the reply for the other side."""
    args, kwargs = unpack(packed)
    try:
        returned = pack(function(*args, **kwargs), _approximate)
        return {"returned": returned, "args": pack(args, _approximate)}
    except Exception as error:
        return {"raised": [kind.__name__ for kind in type(error).__mro__], "message": str(error)}


def _load(file: str, name: str) -> Any:
    """Import the answer's file, and return its function."""
    sys.path[0] = os.getcwd()
    stem = os.path.basename(file).rpartition(".")[0]
    module = types.ModuleType(stem)
    sys.modules[stem] = module
    with open(file, "rb") as source:
        exec(compile(source.read(), file, "exec", dont_inherit=True), vars(module))
    return getattr(module, name)


def _run_preamble(check: dict[str, str]) -> dict[str, Any]:
    """Run the problem's own code, with its helpers and reference, and return the globals."""
    random.seed(0)
    names: dict[str, Any] = {"__name__": "checking"}
    exec(compile(check["preamble"], "prompt", "exec", dont_inherit=True), names)
    return names


def _sends_more_than_data(check: dict[str, str]) -> bool:
    """Return True if the check passes more than plain data to the reference solution.

    Only then may it run beside the answer. An answer must not be able to bring that about.
    """
    reference = _run_preamble(check)[check["function"]]

    def probe(*args: Any, **kwargs: Any) -> Any:
        pack([args, kwargs], _refuse)
        return reference(*args, **kwargs)

    try:
        _check(check, probe)
    except CannotSend:
        return True
    return False


def _check(check: dict[str, str], function: Any) -> dict[str, Any]:
    """Run the `check` function on `function`, and return the message with its result."""
    names = _run_preamble(check)
    names[check["function"]] = function
    exec(compile(check["source"], "test", "exec", dont_inherit=True), names)
    try:
        names["check"](function)
    except AssertionError as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == "test"]
        line = ""
        if frames:
            line = check["source"].split("\n")[(frames[-1].lineno or 1) - 1].strip()
        return {"failure": f"{traceback.format_exc()}does not hold: {line}"}
    return {"passed": True}


def main() -> None:
    devnull = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(devnull, stream)
    function = _call_remote
    for line in iter(_FROM_HOST.readline, ""):
        message = json.loads(line)
        try:
            if "load" in message:
                function = _load(message["load"], message["function"])
                _send({})
            elif "call" in message:
                _send(_call(function, message["call"]))
            else:
                _send(_check(message["check"], function))
        except CannotSend:
            is_inherent = _sends_more_than_data(message["check"])
            _send({"cannot_send": is_inherent, "failure": "it returned more than data"})
        except BaseException as error:
            _send({"failure": traceback.format_exception_only(type(error), error)[-1].strip()})


if __name__ == "__main__":
    main()
