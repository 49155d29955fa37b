"""The `list`, `view` and `search` tools. They read one commit's files, and run nothing."""

import difflib
from collections.abc import Sequence

from pydantic import BaseModel, Field

from proofmill.harness.models.tools import Tool, ToolError
from proofmill.sandbox.git.tree import Tree

_PAGE_LINES = 500
_PAGE_CHARACTERS = 28_000
_LINE_CHARACTERS = 2000
_MAX_LISTED = 300
_MAX_MATCHES = 100


class ViewArguments(BaseModel):
    path: str = Field(description="Relative to the project's root.")
    start: int = Field(1, ge=1, description="The first line to show.")
    lines: int = Field(_PAGE_LINES, ge=1, description="How many lines to show.")


class ListArguments(BaseModel):
    folder: str = Field("", description="Relative to the project's root. Empty for all files.")


class SearchArguments(ListArguments):
    text: str = Field(min_length=1, description="Plain text, not a pattern. Case is ignored.")


VIEW = Tool("view", "Show a file, with line numbers.", ViewArguments)
_LIST = Tool("list", "List files.", ListArguments)
_SEARCH = Tool("search", "Find the lines that contain a text.", SearchArguments)
READ_TOOLS = (_LIST, VIEW, _SEARCH)


class ReadTools:
    """Tools that let a model read a tree."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def tools(self) -> list[Tool]:
        return [_LIST.bind(self._list), VIEW.bind(self._view), _SEARCH.bind(self._search)]

    def _list(self, arguments: ListArguments) -> str:
        return format_file_list(self._paths_under(arguments.folder)) or "No files."

    def _view(self, arguments: ViewArguments) -> str:
        path = arguments.path.removeprefix("./")
        if path not in self._tree:
            similar = difflib.get_close_matches(path, list(self._tree)[:20_000])
            names = ", ".join(similar) or "none"
            raise ToolError(f"There is no file {path}. Similar names: {names}.")
        return format_page(self._tree.text(path), arguments)

    def _search(self, arguments: SearchArguments) -> str:
        needle = arguments.text.lower()
        matches = []
        for path in self._paths_under(arguments.folder):
            text = self._tree.text(path)
            if "\0" in text or needle not in text.lower():
                continue
            for number, line in enumerate(text.split("\n"), 1):
                if needle in line.lower():
                    matches.append(f"{path}:{number}: {line[:200]}")
            if len(matches) > _MAX_MATCHES:
                return "\n".join([*matches[:_MAX_MATCHES], "[and more: narrow the search]"])
        return "\n".join(matches) or "No line matches."

    def _paths_under(self, folder: str) -> list[str]:
        folder = folder.removeprefix("./").strip("/")
        if folder in ("", "."):
            return list(self._tree)
        return [path for path in self._tree if path == folder or path.startswith(f"{folder}/")]


def format_page(text: str, arguments: ViewArguments) -> str:
    """Return the requested lines with their numbers, as many as fit on one page."""
    if "\0" in text:
        raise ToolError(f"{arguments.path} is not a text file.")
    lines = text.removesuffix("\n").split("\n")
    first = arguments.start - 1
    page = []
    size = 0
    for number, line in enumerate(lines[first : first + arguments.lines], arguments.start):
        numbered = f"{number}\t{line[:_LINE_CHARACTERS]}"
        page.append(numbered)
        size += len(numbered) + 1
        if size > _PAGE_CHARACTERS - _LINE_CHARACTERS:
            break
    if len(page) < len(lines):
        page.append(f"[The file has {len(lines)} lines.]")
    return "\n".join(page)


def format_file_list(paths: Sequence[str]) -> str:
    """Return one path on each line. If there are too many, the deepest are left out."""
    by_depth = sorted(paths, key=lambda path: path.count("/"))
    lines = sorted(by_depth[:_MAX_LISTED])
    if len(paths) > _MAX_LISTED:
        lines.append(f"[and {len(paths) - _MAX_LISTED} more in deeper folders]")
    return "\n".join(lines)
