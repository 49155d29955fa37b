"""Spare pytest the rewriting of assertions, with code that was rewritten in another sandbox.

Run as a script, this rewrites files without running them. In a test process, `use_rewritten` hands
that code to pytest. Both sides compute the same key from all that the code depends on, so any
difference is a miss.
"""

from __future__ import annotations

import ast
import contextlib
import json
import marshal
import os
import sys
import time
import warnings
import zlib
from binascii import a2b_base64, b2a_base64
from collections.abc import Mapping
from functools import wraps
from hashlib import sha256
from importlib.util import source_hash
from pathlib import Path
from types import CodeType
from typing import Any

import pytest
from _pytest.assertion import rewrite

_PASS_HOOK = "enable_assertion_pass_hook"
_OUR_CODE = "<proofmill "
_USUAL_RECURSION_LIMIT = 1000
# A larger plugin is mostly data, of which a test run imports little.
_LARGEST_PLUGIN_BYTES = 3 * 2**20


def _rewriter_parts() -> dict[str, tuple[str, str]]:
    """Return the file and the description of each function and class that rewriting may call."""
    parts = {"ast.parse": ast.parse, "builtins.compile": compile, **vars(rewrite)}
    for name, method in vars(rewrite.AssertionRewriter).items():
        parts[f"AssertionRewriter.{name}"] = method
    places = {}
    for name, part in parts.items():
        code = getattr(part, "__code__", None)
        if code is not None:
            places[name] = (code.co_filename, str(code.co_firstlineno))
        elif callable(part):
            places[name] = ("", f"{type(part)} {getattr(part, '__module__', '')}")
    return places


class _Rewriter:
    """pytest's rewriter, as it is before any plugin is loaded."""

    def __init__(self) -> None:
        self.rewrite_file: Any = rewrite._rewrite_test
        self._parts = _rewriter_parts()
        inputs = [sys.version, sys.flags.optimize, sys.flags.bytes_warning, pytest.__version__]
        if sys.version_info < (3, 11):
            inputs.append(hash("seed"))  # There, marshal writes a set in the order of its hashes.
        description = repr([inputs, sorted(self._parts.items())]).encode()
        self._digest = sha256(description + Path(rewrite.__file__).read_bytes()).digest()

    def key_of(self, path: Path, source: bytes) -> str:
        return sha256(self._digest + bytes(path) + b"\0" + source).hexdigest()

    def is_patched(self) -> bool:
        """Return True if code other than ours has replaced a part of it."""
        for name, place in _rewriter_parts().items():
            if place != self._parts.get(name) and not place[0].startswith(_OUR_CODE):
                return True
        return False


def use_rewritten(entries: Mapping[str, str]) -> None:
    """Have pytest take these entries' code. It still reads and writes its own .pyc files.

    This is set up even with no entries, so that a run is the same with and without them.
    """
    try:
        rewriter = _Rewriter()
    except (AttributeError, OSError):  # An unknown version of pytest.
        return

    @wraps(rewriter.rewrite_file)
    def rewrite_file(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if rewriter.is_patched():
            return rewriter.rewrite_file(*args, **kwargs)
        with contextlib.suppress(Exception):
            return _look_up(rewriter, entries, *args, **kwargs)
        stamp, code = rewriter.rewrite_file(*args, **kwargs)
        # Stored code may iterate over a set literal in another order than new code does.
        return stamp, marshal.loads(marshal.dumps(code))

    rewrite._rewrite_test = rewrite_file


def _look_up(
    rewriter: _Rewriter, entries: Mapping[str, str], file: Path | str, config: Any
) -> tuple[object, CodeType]:
    """Return what rewriting the file would return, or raise."""
    if config.getini(_PASS_HOOK) or sys.getrecursionlimit() < _USUAL_RECURSION_LIMIT:
        raise LookupError
    path = Path(file)
    status = path.stat()
    entry = entries[rewriter.key_of(path, path.read_bytes())]
    stamp, code = marshal.loads(zlib.decompress(a2b_base64(entry)))
    return stamp or status, code


class _DefaultConfig:
    """Has the one setting that rewriting is known to read. Asking for another raises."""

    def getini(self, name: str) -> bool:
        return {_PASS_HOOK: False}[name]


def _make_entry(rewriter: _Rewriter, path: Path) -> dict[str, str]:
    """Return a file's code under its key, or nothing if rewriting it warns or fails."""
    with warnings.catch_warnings(record=True) as warned, contextlib.suppress(Exception):
        warnings.simplefilter("always")
        source = path.read_bytes()
        stamp, code = rewriter.rewrite_file(path, _DefaultConfig())
        # pytest stamps its .pyc files with the source's status or, in later versions, its hash.
        if isinstance(stamp, os.stat_result):
            stamp = None
        if not warned and stamp in (None, source_hash(source)):
            stored = zlib.compress(marshal.dumps((stamp, code)))
            return {rewriter.key_of(path, source): b2a_base64(stored, newline=False).decode()}
    return {}


def _plugin_files() -> list[str]:
    """Return the modules of the installed plugins, all of which pytest rewrites on import."""
    from importlib.metadata import distributions

    found: list[str] = []
    for distribution in distributions():
        if all(point.group != "pytest11" for point in distribution.entry_points):
            continue
        files = [Path(file.locate()) for file in distribution.files or () if file.suffix == ".py"]
        if sum(file.stat().st_size for file in files if file.is_file()) <= _LARGEST_PLUGIN_BYTES:
            found += map(str, files)
    return found


def _main() -> None:
    """Rewrite the request's files and then the plugins, until its seconds are over."""
    request = json.load(sys.stdin)
    rewriter = _Rewriter()
    done = set(request["done"])
    paths = [path for path in [*request["paths"], *_plugin_files()] if path not in done]
    # Stricter than a test process, so that nothing succeeds here that could fail there.
    sys.setrecursionlimit(_USUAL_RECURSION_LIMIT // 4)
    if hasattr(sys, "set_int_max_str_digits"):
        sys.set_int_max_str_digits(sys.int_info.str_digits_check_threshold)

    deadline = time.monotonic() + request["seconds"]
    entries = {}
    for path in paths:
        entries[path] = _make_entry(rewriter, Path(path))
        if time.monotonic() > deadline:
            break
    answer = {"entries": entries, "is_complete": len(entries) == len(paths)}
    Path(request["answer"]).write_text(json.dumps(answer))


if __name__ == "__main__":
    _main()
