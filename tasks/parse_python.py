"""Parses Python source that anyone may have written, at a bounded cost."""

import ast
import threading
import warnings

from proofmill.tasks.limited_call import TooCostly, parse_limited

_LARGE_SOURCE = 2**19
# Neither `catch_warnings` nor, in some releases, `ast.parse` is safe on two threads at once.
_parser_lock = threading.Lock()


def parse_python(source: str) -> ast.Module | None:
    """Return a syntax tree, or None. The source may be written for a later Python than ours."""
    try:
        if len(source) > _LARGE_SOURCE:  # A tree can take a thousand times the size of its text.
            parse_limited(_try_parsing, source)
        with _parser_lock, warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError, TooCostly):
        return None


def _try_parsing(source: str) -> None:
    ast.parse(source)
