"""Finds the files that a tool's command and settings lead to: by name, by import or by link."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

from proofmill.sandbox.git.tree import Tree, folders_of, follow_links

SCRIPT = re.compile(r"(?m)(?:^|[;&|])[ \t]*(?:(?:python3?|node|sh|bash|source|\.) +)?([\w./-]+)")
"""Finds the programs that a shell line starts."""

_MAX_TEXT = 2**20
_WORD = re.compile(r"[\w./@+-]+")
_VARIABLE = re.compile(r"\$\{?\w+\}?/")
_OPTION_VALUE = re.compile(r"""(?<!\S)(?:-(?!-check\b)[\w-]+[ =]+["']?|@)([\w./+][\w./+-]*)""")
# The value of such an option or key is read by the tool, even if it is code or a whole folder.
_LOADED = re.compile(
    r"(?i)(?:config(?:[-_]file)?|rcfile|plugins?|rules?dir|stubpath|typeshedpath|typeroots|require"
    r"""|(?<!\S)-c)["']?[ =:]+(\[[^\]]{0,2000}|["']?[\w./,+-]+)"""
)
_SOURCE_SUFFIXES = re.compile(r"\.(pyi?|ipynb|[cm]?[jt]sx?|vue|svelte|s?css|html|go|rs|[ch](pp)?)$")
_SETTINGS_NAME = re.compile(
    r"(?i)\..*|.*\.(toml|ini|cfg|mk)|.*\.config\.\w+|\w+rc|(gnu)?makefile|justfile"
)
# These say what to install, which is for the change to decide.
_PACKAGING_NAME = re.compile(r"pyproject\.toml|package\.json|.*[.-]lock(\.\w+)?|requirements.*")


def changed_tool_files(
    base: Tree, tree: Tree, commands: Iterable[str], settings: Mapping[str, str], folders: list[str]
) -> set[str]:
    """Return the changed files that a tool may read as settings rather than as code to check.

    That is whatever is named like settings, and whatever the base's `commands` and `settings`
    (a text for each path) lead to in any number of steps. The commands run in one of `folders`.
    """
    changed = base.differences(tree)
    if not changed:
        return set()
    files = {*base, *tree}
    all_folders = (base.folders | tree.folders) - {""}
    pending = [(folders, command, True) for command in commands]
    pending += [
        ([posixpath.dirname(path), *folders], text, False) for path, text in settings.items()
    ]
    found: set[str] = set()
    for starts, text, is_command in pending:  # The list grows by the files that these name.
        for word, may_be_code in _references(text[:_MAX_TEXT], is_command):
            for path in _candidates(word, starts, may_be_code):
                *links, path = follow_links(base, path)
                is_source = _SOURCE_SUFFIXES.search(path) is not None
                if path in found or (is_source and not may_be_code):
                    continue
                if path in files and not _is_packaging(path):
                    found.update([*links, path])
                    is_script = path.endswith(".sh") or base.text(path).startswith("#!")
                    if not is_source:
                        own_starts = [posixpath.dirname(path), *starts[-len(folders) :]]
                        pending.append((own_starts, base.text(path), is_script))
                elif may_be_code and path in all_folders and not _is_package(base, path):
                    found.update([*links, path])
    return {
        path
        for path in changed
        if path in found or not found.isdisjoint(folders_of(path)) or _looks_like_settings(path)
    }


def _references(text: str, is_command: bool) -> Iterator[tuple[str, bool]]:
    """Yield the words that may name a file, each with whether that file may be code."""
    text = _VARIABLE.sub("./", text)
    for value in _LOADED.findall(text):
        for word in _WORD.findall(value):
            yield word, True
    if is_command:
        yield from ((word, True) for word in SCRIPT.findall(text) if "." in word or "/" in word)
        words = _OPTION_VALUE.findall(text)
    else:
        words = _WORD.findall(text)
    yield from ((word, False) for word in dict.fromkeys(words))


def _candidates(word: str, folders: list[str], may_be_code: bool) -> Iterator[str]:
    names = [word]
    if may_be_code:
        module = word.replace(".", "/")
        names += [f"{module}.py", f"{module}/__init__.py"]
    if len(word) < 300:
        for folder in dict.fromkeys(folders):
            yield from (posixpath.normpath(posixpath.join(folder, name)) for name in names)


def _is_package(tree: Tree, folder: str) -> bool:
    return f"{folder}/__init__.py" in tree or f"{folder}/package.json" in tree


def _is_packaging(path: str) -> bool:
    return _PACKAGING_NAME.fullmatch(posixpath.basename(path)) is not None


def _looks_like_settings(path: str) -> bool:
    return not _is_packaging(path) and bool(_SETTINGS_NAME.fullmatch(posixpath.basename(path)))
