"""A tool that the settings add as `[checks.NAME]`."""

import posixpath
import re
import shlex

from proofmill.evaluators.static.directives import directive_pattern, without_directives
from proofmill.evaluators.static.formats.table import READERS
from proofmill.evaluators.static.further_settings import settings_of
from proofmill.evaluators.static.mypy import Mypy
from proofmill.evaluators.static.suppressions import Overlays
from proofmill.evaluators.static.tool import Issue, Request, Scan, Unreadable
from proofmill.evaluators.wording import clip
from proofmill.sandbox.change import Change
from proofmill.sandbox.tree import Tree
from proofmill.tasks.check_settings import FurtherTool

_OUTPUT_LIMIT = 2**26
_VARIABLES = {
    "NO_COLOR": "1",
    "FORCE_COLOR": "0",
    "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1",  # Or it asks the network for a newer version.
    "npm_config_update_notifier": "false",
    "npm_config_offline": "true",
}
# The dependencies' programs come before any that the project installs under the same name.
_PATH = 'PATH="$VIRTUAL_ENV/bin:$PATH:$PWD/node_modules/.bin"'
_STRICT = re.compile(r"(?m)^#\s*pyright\s*:.*\bstrict\b.*$")


class Further:
    def __init__(self, name: str, options: FurtherTool) -> None:
        self.name = name
        self._options = options
        self.command = " ".join([options.run.strip(), *map(shlex.quote, options.args)])
        self.directive = directive_pattern(options.suppressions)

    def applies_to(self, tree: Tree) -> bool:
        return True

    def reproduce(self, file: str) -> str:
        return self.command

    def settings(self, tree: Tree) -> dict[str, object]:
        return settings_of(self.name, self._options, tree)

    def scan(self, request: Request) -> Scan:
        done = request.sandbox.run(
            ["sh", "-c", f"{_PATH}; {self.command}"],
            timeout=request.seconds,
            variables=_VARIABLES,
            output_limit=_OUTPUT_LIMIT,
        )
        work = f"{request.sandbox.layout.work}/"
        try:
            if done.limit or done.exit_code is None or not 0 <= done.exit_code < 126:
                raise Unreadable
            if done.truncated:
                raise Unreadable(f"printed more than {_OUTPUT_LIMIT >> 20} MB")
            issues = READERS[self._options.format](done, self.command)
        except Unreadable as error:
            why = f" and {error}" if str(error) else ""
            said = done.output.replace(work, "")
            return Scan(failure=f"{self.name} {done.ending}{why}: {clip(said, 1500)}".strip(": "))
        located = _Locator(request.tree, self.command)
        return Scan(
            issues=[
                Issue(
                    file=located(issue.file.removeprefix(work)),
                    line=issue.line,
                    code=issue.code or self.name,
                    message=clip(" ".join(issue.message.replace(work, "").split()), 600),
                )
                for issue in issues
            ]
        )

    def without_suppressions(self, change: Change, tree: Tree) -> Overlays:
        return without_directives(change, tree, self.directive)

    def other_suppressions(self, base: Tree, tree: Tree) -> dict[str, str | None]:
        undone = Mypy().other_suppressions(base, tree)
        for path in base.differences(tree):
            was = _STRICT.search(base.text(path)) if path.endswith((".py", ".pyi")) else None
            if was and path in tree and not _STRICT.search(tree.text(path)):
                undone[path] = f"{undone.get(path) or tree.text(path)}\n# pyright: strict\n"
        return undone

    def excuses(self, issue: Issue, old: Scan, request: Request) -> bool:
        return False


class _Locator:
    """A command such as `cd web && tsc` prints paths that start from another folder."""

    def __init__(self, tree: Tree, command: str) -> None:
        self._tree = tree
        moved = re.findall(
            r"(?:\bcd|--prefix|--cwd|--dir|--workspace|-C|-w)[ =]+([\w./-]+)", command
        )
        self._starts = [*moved, ""]

    def __call__(self, path: str) -> str:
        places = (posixpath.normpath(posixpath.join(start, path)) for start in self._starts)
        return next((place for place in places if place in self._tree), path) if path else ""
