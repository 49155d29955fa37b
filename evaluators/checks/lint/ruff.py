"""Runs ruff with the project's settings or, where it has none, for real errors alone."""

import json
import posixpath
import re
from collections.abc import Sequence
from typing import Any

from proofmill.evaluators.checks.lint.disable_suppressions import Overlays, remove_changed_comments
from proofmill.evaluators.checks.lint.linter import (
    LintIssue,
    Scan,
    ScanFailure,
    ScanRequest,
    has_python_files,
)
from proofmill.evaluators.formatting import clip
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_toml_and_ini import read_toml, table
from proofmill.sandbox.git.tree import Tree

_SETTINGS_FILES = ("ruff.toml", ".ruff.toml", "pyproject.toml")
_SUPPRESSION = re.compile(r"#\s*(noqa|(ruff|flake8|isort)\s*:)", re.IGNORECASE)
_FIXED_ARGS = ("--no-fix", "--no-fix-only", "--no-cache", "--no-respect-gitignore", "--exit-zero")
# A package's __init__.py imports names in order to export them.
_DEFAULT_RULES = ("--select=E9,F", "--per-file-ignores=__init__.py:F401,__init__.py:F403")


class Ruff:
    """The `ruff` linter."""

    name = "ruff"
    runs_project_code = False

    def applies_to(self, tree: Tree) -> bool:
        return has_python_files(tree)

    def reproduce(self, file: str) -> str:
        return f"ruff check {file}"

    def settings(self, tree: Tree) -> dict[str, object]:
        settings: dict[str, object] = {}
        paths = tree.named(*_SETTINGS_FILES)
        for path in paths:  # The list grows by the files that these extend.
            values = read_toml(tree, path)
            if path.endswith("pyproject.toml"):
                values = table(values, "tool", "ruff")
                if values:
                    settings[path] = values
            else:
                settings[path] = values or tree.text(path)
            if "extend" in values:
                parent = posixpath.normpath(posixpath.join(path, "..", str(values["extend"])))
                if parent in tree and parent not in paths:
                    paths.append(parent)
        return settings

    def report(
        self, request: ScanRequest, paths: Sequence[str] = ()
    ) -> list[dict[str, Any]] | ScanFailure:
        """Return the entries of ruff's JSON report on these files, or on all files."""
        sandbox = request.sandbox
        report_file = f"{sandbox.layout.own}/ruff.json"
        argv = [f"{sandbox.layout.env}/venv/bin/ruff", "check", *_FIXED_ARGS]
        argv += self._default_args(request.tree)
        argv += [*request.args, "--output-format=json", f"--output-file={report_file}"]
        if paths:
            argv += ["--force-exclude", "--", *paths]
        else:
            argv.append(".")
        sandbox.write(report_file, b"")  # An earlier scan's report must not pass for this one's.
        result = sandbox.run(argv, timeout=request.seconds)
        try:
            entries = json.loads(sandbox.read(report_file) or b"")
        except ValueError:
            entries = None
        if entries is None or not result.ok:
            return ScanFailure(
                tool=self.name, ending=result.ending, output=clip(result.stderr, 600)
            )
        return list(entries)

    def _default_args(self, tree: Tree) -> list[str]:
        settings = self.settings(tree)
        if any(path in settings for path in _SETTINGS_FILES):
            return []
        if settings:  # Only subfolders have settings, and ruff has to find them.
            return list(_DEFAULT_RULES)
        return ["--isolated", *_DEFAULT_RULES]

    def scan(self, request: ScanRequest) -> Scan:
        report = self.report(request)
        if isinstance(report, ScanFailure):
            return Scan(failure=report)
        issues = [
            LintIssue(
                file=entry["filename"].removeprefix(f"{request.sandbox.layout.work}/"),
                line=table(entry, "location").get("row", 1),
                code=entry["code"] or "invalid-syntax",
                message=entry["message"],
            )
            for entry in report
        ]
        return Scan(issues=issues)

    def without_suppression_comments(self, change: Change, tree: Tree) -> Overlays:
        return remove_changed_comments(change, tree, _SUPPRESSION)

    def without_other_suppressions(self, base: Tree, tree: Tree) -> dict[str, str | None]:
        return {}

    def excuses(
        self, issue: LintIssue, old: Scan, settings_tree: Tree, text: str, is_auxiliary: bool
    ) -> bool:
        return False
