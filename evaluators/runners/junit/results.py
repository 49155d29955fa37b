"""Turns a JUnit report's cases into test results, under ids that name their files."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence

from proofmill.evaluators.formatting import clip
from proofmill.evaluators.runners.junit.read_report import Case
from proofmill.evaluators.runners.results import FailureCause, TestResult, TestRun
from proofmill.sandbox.git.tree import Tree

_MESSAGE_LIMIT = 400
_DETAIL_LIMIT = 4000
_TITLE_LIMIT = 1000
_TEXT_READ = 20_000
_MAX_TODOS = 1000
_FRAME = re.compile(r"(?m)^[ \t]*(?:at|\u276f) (.{1,500}):(\d{1,9}):\d+\)?$")
_STACK_START = re.compile(r"(?m)^[ \t]*(?:at|\u276f) |^[ \t>]*\d+ \|")
_MISSING_DEPENDENCY = re.compile(
    r"""Cannot find (?:module|package) ['"][^./]|\b(?:ECONNREFUSED|ENOTFOUND|EAI_AGAIN)\b"""
)
_TODO = re.compile(r"""\.todo\(\s*(["'`])(.{1,300}?)\1""")
_COLOUR = re.compile(r"\x1b?\[[\d;]{1,12}m")
# In an id, brackets hold parameters and `::` separates groups.
_TITLE_CHARACTERS = str.maketrans("[]", "()")


class FileLocator:
    """Finds the file of the tree that a report names. Runners count from their own folders."""

    def __init__(self, tree: Tree, tests: Sequence[str], folders: Sequence[str], top: str) -> None:
        """`folders` are where the runner may have worked. `top` is the sandbox's work folder."""
        self.top = f"{top}/"
        self.tree = tree
        self._tests = set(tests)
        self._folders = folders
        self._found: dict[str, str | None] = {}
        self._tests_by_name: dict[str, list[str]] = {}
        for path in tests:
            self._tests_by_name.setdefault(posixpath.basename(path), []).append(path)

    def find(self, written: str) -> str | None:
        if written not in self._found:
            self._found[written] = self._search(written.strip().removeprefix("file://"))
        return self._found[written]

    def _search(self, written: str) -> str | None:
        if written.startswith(self.top):
            candidates = [written.removeprefix(self.top)]
        else:
            candidates = [posixpath.join(folder, written) for folder in self._folders]
        paths = [path for path in map(posixpath.normpath, candidates) if path in self.tree]
        for path in paths:
            if path in self._tests:
                return path
        namesakes = self._tests_by_name.get(posixpath.basename(written), [])
        endings = [path for path in namesakes if path.endswith(f"/{written}")]
        if len(endings) == 1:
            return endings[0]
        return next(iter(paths), None)


def to_test_run(cases: Sequence[Case], locator: FileLocator, no_file: str) -> TestRun:
    """Return the cases as a run. `no_file` stands for the file of a case that names none."""
    run = TestRun()
    seen: Counter[str] = Counter()
    for case in cases:
        result = _result(case, locator)
        named_file = locator.find(case.name)
        file = next(filter(None, map(locator.find, case.places)), named_file or no_file)
        # A file that does not load is reported as one case, under the file's own name.
        if case.outcome == "failed" and (not case.name or named_file == file):
            run.files.setdefault(file, result)
            continue
        if result.ok and case.took_no_time and _is_todo(case, file, locator.tree):
            result = TestResult(outcome="skipped", message="todo")
        test = f"{file}::{_title(case, locator)}"
        seen[test] += 1
        if seen[test] > 1:  # Or a passing test could stand in for its failing namesake.
            test += f"[{seen[test]}]"
        run.collected.append(test)
        run.tests[test] = result
    return run


def _is_todo(case: Case, file: str, tree: Tree) -> bool:
    """Recognize a `test.todo`, which jest-junit reports as it does a pass."""
    return file in tree and f" {case.name}".endswith(tree.derive(file, _todo_endings))


def _todo_endings(text: str) -> tuple[str, ...]:
    return tuple(f" {title}" for _, title in _TODO.findall(text)[:_MAX_TODOS])


def _title(case: Case, locator: FileLocator) -> str:
    """Return a test's name, after that of its group if the report gives it apart."""
    title = case.name
    group = case.classname.strip()
    if group and not title.strip().startswith(group) and not locator.find(group):
        title = f"{group} > {title}"
    title = " ".join(title.replace(locator.top, "").split())[:_TITLE_LIMIT]
    return re.sub("::+", ":", title.translate(_TITLE_CHARACTERS))


def _result(case: Case, locator: FileLocator) -> TestResult:
    if case.outcome == "skipped":
        return TestResult(outcome="skipped", message=clip(case.message, _MESSAGE_LIMIT) or "skip")
    if case.outcome != "failed":
        return TestResult(outcome=case.outcome)

    text = _COLOUR.sub("", case.text[:_TEXT_READ])
    frames = []
    for place, line in _FRAME.findall(text):
        file = _file_of_frame(place, locator)
        if file:
            frames.append((file, int(line)))
    text = text.replace(locator.top, "")
    # vitest shortens the values in `message`, and jest has none. The text has them in full.
    message = _STACK_START.split(text, maxsplit=1)[0].strip()
    stated = _COLOUR.sub("", case.message[:_TEXT_READ]).replace(locator.top, "")
    if stated.partition("\n")[0] not in message:
        message = f"{stated} {message}"
    message = " ".join(message.split()) or "it failed, with no message"
    cause = None
    if _MISSING_DEPENDENCY.search(message):
        cause = FailureCause.ENVIRONMENT
    return TestResult(
        outcome="failed",
        message=clip(message, _MESSAGE_LIMIT),
        detail=clip(text, _DETAIL_LIMIT),
        frames=frames,
        cause=cause,
    )


def _file_of_frame(place: str, locator: FileLocator) -> str | None:
    """Return the file in `path`, `function path` or `function (path`."""
    for written in (place, place.partition(" (")[2], place.partition(" ")[2]):
        file = locator.find(written)
        if file:
            return file
    return None
