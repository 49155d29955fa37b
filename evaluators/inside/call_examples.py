"""Calls a function on each example. It is never told what the answers should be."""

from __future__ import annotations

import functools
import importlib
import inspect
import json
import sys
import traceback
from pathlib import Path
from typing import Any


def _describe_exception(error: BaseException) -> dict[str, Any]:
    """Return the names of the exception's classes, its message and the project's frames."""
    names = []
    for kind in type(error).__mro__:
        names += [kind.__name__, f"{kind.__module__}.{kind.__qualname__}"]
    frames = traceback.format_exception(type(error), error, error.__traceback__)
    own_frames = [frame for frame in frames if __file__ not in frame and "<frozen" not in frame]
    return {
        "raised": names,
        "message": traceback.format_exception_only(type(error), error)[-1].strip()[:400],
        "traceback": "".join(own_frames)[-3000:],
    }


async def _wait_for(awaitable: Any) -> Any:
    return await awaitable


def _call(function: Any, case: dict[str, Any]) -> str:
    """Make one call, and return what it returned or raised as a line of JSON."""
    try:
        value = function(*case["args"], **case["kwargs"])
        if inspect.isawaitable(value):
            # Imported only now, since that takes longer than most examples.
            value = importlib.import_module("asyncio").run(_wait_for(value))
    except BaseException as error:
        return json.dumps(_describe_exception(error))
    try:
        return json.dumps({"returned": value}, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return json.dumps({"message": f"{value!r:.300}, which is not a JSON value"})


def main(job: dict[str, Any]) -> None:
    sys.path[0] = str(Path.cwd())
    module, _, name = job["call"].partition(":")
    with Path(job["answers"]).open("w", buffering=1) as answers:
        try:
            function = functools.reduce(getattr, name.split("."), importlib.import_module(module))
        except BaseException as error:
            # Not an answer: it must not satisfy a case that expects an exception.
            failure = _describe_exception(error)
            del failure["raised"]
            print(json.dumps(failure), file=answers)
            return
        for case in job["cases"]:
            print(_call(function, case), file=answers)


if __name__ == "__main__":
    main(json.load(sys.stdin))
