"""Read-only tools over a commit's files. They run nothing, and see nothing outside the commit."""

import difflib
from collections.abc import Sequence

from pydantic import BaseModel, Field

from proofmill.harness.models.tools import Tool, ToolError
from proofmill.sandbox.git.tree import Tree

_PAGE_LINES = 500
_PAGE_SIZE = 28_000
_LISTED = 300
_MATCHES = 100


class View(BaseModel):
    path: str = Field(description="Relative to the project's root.")
    start: int = Field(1, ge=1, description="The first line to show.")
    lines: int = Field(_PAGE_LINES, ge=1, description="How many lines to show.")


class Folder(BaseModel):
    folder: str = Field("", description="Relative to the project's root. Empty for all files.")


class Search(Folder):
    text: str = Field(min_length=1, description="Plain text, not a pattern. Case is ignored.")


def page(text: str, view: View) -> str:
    if "\0" in text:
        raise ToolError(f"{view.path} is not a text file.")
    lines = text.removesuffix("\n").split("\n")
    shown: list[str] = []
    size = 0
    for number, line in list(enumerate(lines, 1))[view.start - 1 :][: view.lines]:
        shown.append(f"{number}\t{line[:2000]}")
        if (size := size + len(shown[-1]) + 1) > _PAGE_SIZE - 2000:
            break
    if len(shown) < len(lines):
        shown.append(f"[The file has {len(lines)} lines.]")
    return "\n".join(shown)


def listing(paths: Sequence[str]) -> str:
    """The shallowest files first, where there are too many to list."""
    shown = sorted(sorted(paths, key=lambda path: path.count("/"))[:_LISTED])
    more = [f"[and {len(paths) - _LISTED} more in deeper folders]"] * (len(paths) > _LISTED)
    return "\n".join([*shown, *more])


def reading_tools(tree: Tree) -> list[Tool]:
    def under(folder: str) -> list[str]:
        folder = folder.removeprefix("./").strip("/")
        return [p for p in tree if folder in ("", ".", p) or p.startswith(f"{folder}/")]

    def view(arguments: View) -> str:
        path = arguments.path.removeprefix("./")
        if path not in tree:
            near = ", ".join(difflib.get_close_matches(path, list(tree)[:20_000])) or "none"
            raise ToolError(f"There is no file {path}. Similar names: {near}.")
        return page(tree.text(path), arguments)

    def search(arguments: Search) -> str:
        sought = arguments.text.lower()
        matches: list[str] = []
        for path in under(arguments.folder):
            text = tree.text(path)
            if "\0" not in text and sought in text.lower():
                numbered = enumerate(text.split("\n"), 1)
                matches += [f"{path}:{n}: {s[:200]}" for n, s in numbered if sought in s.lower()]
            if len(matches) > _MATCHES:
                return "\n".join([*matches[:_MATCHES], "[and more: narrow the search]"])
        return "\n".join(matches) or "No line matches."

    return [
        Tool("list", "List files.", Folder, lambda a: listing(under(a.folder)) or "No files."),
        Tool("view", "Show a file, with line numbers.", View, view),
        Tool("search", "Find the lines that hold a text.", Search, search),
    ]
