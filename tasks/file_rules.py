"""What makes the paths and test ids in a plan safe to write and to run."""

import re
import unicodedata
from collections.abc import Iterator

from proofmill.tasks.plan import Plan
from proofmill.tasks.problem import Place, Problem, quote

# Windows also reaches `.git` with trailing dots or spaces, and by its short name.
_GIT_FOLDER = re.compile(r"(\.git|git~1)[. ]*(:.*)?", re.IGNORECASE)


def file_problems(plan: Plan) -> Iterator[Problem]:
    seen: dict[str, tuple[str, str]] = {}
    for field, files in (("files", plan.files), ("hidden_files", plan.hidden_files)):
        for path in files:
            if fault := _path_fault(path):
                yield Problem((field, path), f"the path {fault}")
            elif (first := seen.setdefault(_folded(path), (field, path))) != (field, path):
                message = f"is also in {first[0]}, as {quote(first[1])}. Keep one of them."
                yield Problem((field, path), message)
    for folded, place in seen.items():
        while folded := folded.rpartition("/")[0]:
            if folded in seen:
                message = f"is a file, but also the folder of {quote(place[1])}. Rename one."
                yield Problem(seen[folded], message)


def pytest_id_problems(tests: list[str], place: Place) -> Iterator[Problem]:
    for index, test in enumerate(tests):
        if test.startswith(("-", "@")):  # pytest reads further arguments from `@file`.
            message = f"{quote(test)} is an option, not a test id. Write tests/test_a.py::test_b."
            yield Problem((*place, index), message)
        elif test != "." and (fault := _path_fault(test.partition("::")[0].removesuffix("/"))):
            yield Problem((*place, index), f"the path in {quote(test)} {fault}")


def _folded(path: str) -> str:
    """The same for paths that macOS or Windows would store as one file."""
    return unicodedata.normalize("NFC", path).casefold()


def _path_fault(path: str) -> str | None:
    parts = path.split("/")
    if re.match(r"/|[A-Za-z]:", path) or ".." in parts:
        return "must stay inside the project. Write it from the project's root, with no `..`."
    if "\\" in path:
        return "holds a backslash. Separate folders with /."
    if any(unicodedata.category(character) in ("Cc", "Cf") for character in path):
        return "holds an invisible character. Remove it."
    if "" in parts or "." in parts or path != path.strip():
        return "is not in its plain form. Write it as in tests/test_a.py, with no ./ or spare /."
    if any(_GIT_FOLDER.fullmatch(part) for part in parts):
        return "is under .git, which belongs to git. Choose another."
    if len(path) > 1024 or any(len(part.encode()) > 255 for part in parts):
        return "is too long for a file system. Shorten it."
    return None
