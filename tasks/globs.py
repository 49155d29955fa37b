"""Globs as in .gitignore. One that can match no file would limit or protect nothing."""

import re
import warnings
from typing import Annotated

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator


def _usable(glob: str) -> str:
    pattern = glob.removeprefix("!")
    parts = pattern.removeprefix("/").removesuffix("/").split("/")
    if ".." in parts or re.match(r"[A-Za-z]:[/\\]|~/", pattern):
        raise ValueError("should stay inside the project, and be written from its root")
    if re.search(r"\\(?![\[\]?#! ])", pattern):
        raise ValueError("should separate folders with /")
    if "" in parts or "." in parts or glob != glob.strip() or not glob.isprintable():
        raise ValueError("should be written as in shop/**, with no ./, spare / or outer space")
    if re.search(r"\{[^{}]*,[^{}]*\}|, ", pattern):
        raise ValueError("should be one glob, with each alternative as an entry of its own")
    try:
        with warnings.catch_warnings(action="ignore"):
            is_glob = GitIgnoreSpec.from_lines([glob]).patterns[0].include is not None
    except (ValueError, re.error, IndexError):
        is_glob = False
    if not is_glob:
        raise ValueError("should be a glob as in .gitignore, such as shop/**")
    return glob


def _matching_something(globs: list[str]) -> list[str]:
    if globs and all(glob.startswith("!") for glob in globs):
        raise ValueError("should start with what the exceptions are taken from, such as **")
    return globs


Globs = Annotated[
    list[Annotated[str, AfterValidator(_usable)]], AfterValidator(_matching_something)
]
