"""A linter that the settings add as `[checks.NAME]`."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from proofmill.evaluators.checks.lint.custom_tool_files import (
    SettingsFiles,
    changed_tool_files,
    scripts_run_by,
)
from proofmill.evaluators.checks.lint.disable_suppressions import (
    Keep,
    Overlays,
    directive_pattern,
    garble,
    garble_directives,
    keep_none,
)
from proofmill.evaluators.checks.lint.linter import (
    IssueContext,
    LintIssue,
    Scan,
    ScanFailure,
    ScanRequest,
)
from proofmill.evaluators.checks.lint.mypy_rules import undo_typing_escapes
from proofmill.evaluators.checks.lint.output_formats import PARSERS, UnreadableOutput
from proofmill.evaluators.checks.lint.stated_lint_calls import LintCall
from proofmill.evaluators.formatting import clip
from proofmill.sandbox.env.discovery.model import ProjectStatements
from proofmill.sandbox.exec.protocol import CommandResult
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.parse_project_files import table
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import CustomToolSettings

_OUTPUT_LIMIT = 2**26
_VARIABLES = {
    "NO_COLOR": "1",
    "FORCE_COLOR": "0",
    "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1",  # Or it asks the network for a newer version.
    "npm_config_update_notifier": "false",
    "npm_config_offline": "true",
}
# The dependencies' programs come before any that the project installs under the same name.
_SET_PATH = 'PATH="$VIRTUAL_ENV/bin:$PATH:$PWD/node_modules/.bin"'
_PYRIGHT_STRICT = re.compile(r"(?m)^#\s*pyright\s*:.*\bstrict\b.*$")
_WORKING_FOLDER = re.compile(r"(?:\bcd|--prefix|--cwd|--dir|--workspace|-C|-w)[ =]+([\w./-]+)")


class CustomTool:
    """A command line that reports errors, such as pyright or eslint."""

    def __init__(self, name: str, options: CustomToolSettings) -> None:
        self.name = name
        self.command = " ".join([options.run.strip(), *(shlex.quote(arg) for arg in options.args)])
        self.directives = directive_pattern(options.suppressions)
        self._parse = PARSERS[options.format]
        self._settings_files = SettingsFiles(name, options)

    def applies_to(self, tree: Tree) -> bool:
        return True

    def calls(
        self, statements: ProjectStatements, args: Sequence[str], tree: Tree
    ) -> tuple[LintCall, ...]:
        return ()

    def options_for_python(self, version: str) -> tuple[str, ...]:
        return ()

    def runs_project_code(self, tree: Tree, calls: Sequence[LintCall]) -> bool:
        return True

    def reproduce(self, file: str, calls: Sequence[LintCall]) -> str:
        return self.command

    def settings(self, tree: Tree, calls: Sequence[LintCall] = ()) -> dict[str, object]:
        return self._settings_files.read(tree)

    def referenced_files(self, base: Tree, tree: Tree, calls: Sequence[LintCall]) -> set[str]:
        commands = [self.command]
        texts = {}
        for path, part in self.settings(base).items():
            if isinstance(part, dict):
                commands += scripts_run_by(self.command, table(part, "scripts"))
                texts[path] = str({key: part[key] for key in part if key != "scripts"})
            elif path in self._settings_files.scripts:
                commands.append(base.text(path))
            elif not path.endswith("ignore"):  # That names what the tool does not read.
                texts[path] = base.text(path)
        folders = ["", *_WORKING_FOLDER.findall(self.command)]
        return changed_tool_files(base, tree, commands, texts, folders)

    def scan(self, request: ScanRequest) -> Scan:
        result = request.sandbox.run(
            ["sh", "-c", f"{_SET_PATH}; {self.command}"],
            timeout=request.seconds,
            variables=_VARIABLES,
            output_limit=_OUTPUT_LIMIT,
        )
        root = f"{request.sandbox.layout.work}/"
        try:
            issues = self._parse_result(result, root, request.tree)
        except UnreadableOutput as error:
            ending = result.ending
            if str(error):
                ending += f" and {error}"
            failure = ScanFailure(
                tool=self.name,
                ending=ending,
                output=clip(result.output.replace(root, ""), 1500),
                program_missing=result.program_missing,
            )
            return Scan(failure=failure)
        return Scan(issues=[self._normalize(issue, root, request.tree) for issue in issues])

    def _parse_result(self, result: CommandResult, root: str, tree: Tree) -> list[LintIssue]:
        # From 126 on, the status is the shell's: the program did not start, or was killed.
        if result.limit or result.exit_code is None or not 0 <= result.exit_code < 126:
            raise UnreadableOutput
        if result.truncated:
            raise UnreadableOutput(f"printed more than {_OUTPUT_LIMIT >> 20} MB")

        def is_file(path: str) -> bool:
            return self._path_in_tree(path.removeprefix(root), tree) in tree

        return self._parse(result, self.command, is_file)

    def _normalize(self, issue: LintIssue, root: str, tree: Tree) -> LintIssue:
        return LintIssue(
            file=self._path_in_tree(issue.file.removeprefix(root), tree),
            line=issue.line,
            code=issue.code or self.name,
            message=clip(" ".join(issue.message.replace(root, "").split()), 600),
        )

    def _path_in_tree(self, path: str, tree: Tree) -> str:
        """Resolve a printed path. One from `cd web && tsc` starts in another folder."""
        if not path:
            return ""
        for folder in [*_WORKING_FOLDER.findall(self.command), ""]:
            resolved: str = posixpath.normpath(posixpath.join(folder, path))
            if resolved in tree:
                return resolved
        return path

    def without_suppression_comments(self, change: Change, tree: Tree, keep: Keep) -> Overlays:
        return garble_directives(change, tree, self.directives, keep)

    def without_any_suppression_comment(self, text: str) -> str:
        return garble(text, self.directives, keep_none)

    def without_other_suppressions(self, base: Tree, tree: Tree) -> dict[str, str | None]:
        overlay = undo_typing_escapes(base, tree)
        for path in base.differences(tree):
            if not path.endswith((".py", ".pyi")) or path not in tree:
                continue
            was_strict = _PYRIGHT_STRICT.search(base.text(path))
            if was_strict and not _PYRIGHT_STRICT.search(tree.text(path)):
                overlay[path] = f"{overlay.get(path) or tree.text(path)}\n# pyright: strict\n"
        return overlay

    def excuses(self, issue: LintIssue, context: IssueContext) -> bool:
        return False
