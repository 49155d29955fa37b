"""ruff, with the project's settings or, where it has none, for errors alone."""

import json
import posixpath
import re
from collections.abc import Sequence
from typing import Any

from proofmill.evaluators.checks.lint.linter import ForPython, LintIssue, Scan, ScanRequest
from proofmill.evaluators.text import clip
from proofmill.sandbox.git.toml_and_ini import read_toml, table
from proofmill.sandbox.git.tree import Tree

_FILES = ("ruff.toml", ".ruff.toml", "pyproject.toml")
# A package's __init__.py imports names in order to export them.
_DEFAULTS = ("--isolated", "--select=E9,F", "--per-file-ignores=__init__.py:F401,__init__.py:F403")
_ALWAYS = ("--no-fix", "--no-fix-only", "--no-cache", "--no-respect-gitignore", "--exit-zero")


class Ruff(ForPython):
    name = "ruff"
    command = "ruff check"
    suppression = re.compile(r"#\s*(noqa|(ruff|flake8|isort)\s*:)", re.IGNORECASE)

    def settings(self, tree: Tree) -> dict[str, object]:
        found: dict[str, object] = {}
        paths = tree.named(*_FILES)
        for path in paths:
            shared = path.endswith("pyproject.toml")
            values = table(read_toml(tree, path), *(("tool", "ruff") if shared else ()))
            if values or not shared:
                found[path] = values or tree.text(path)
            if "extend" in values:
                parent = posixpath.normpath(posixpath.join(path, "..", str(values["extend"])))
                paths += [parent] if parent in tree and parent not in paths else []
        return found

    def rows(self, request: ScanRequest, paths: Sequence[str] = ()) -> list[dict[str, Any]] | str:
        """ruff's own report on these files or on all, or else why there is none."""
        layout = request.sandbox.layout
        nested = self.settings(request.tree)
        defaults = () if nested.keys() & _FILES else _DEFAULTS[bool(nested) :]
        report = f"{layout.own}/ruff.json"
        argv = [f"{layout.env}/venv/bin/ruff", "check", *_ALWAYS, *defaults, *request.args]
        argv += ["--output-format=json", f"--output-file={report}"]
        argv += ["--force-exclude", "--", *paths] if paths else ["."]
        request.sandbox.write(report, b"")
        done = request.sandbox.run(argv, timeout=request.seconds)
        try:
            rows = json.loads(request.sandbox.read(report) or b"")
        except ValueError:
            rows = None
        if rows is None or not done.ok:
            return f"ruff {done.ending}: {clip(done.stderr, 600)}"
        return list(rows)

    def scan(self, request: ScanRequest) -> Scan:
        if isinstance(rows := self.rows(request), str):
            return Scan(failure=rows)
        return Scan(
            issues=[
                LintIssue(
                    file=row["filename"].removeprefix(f"{request.sandbox.layout.work}/"),
                    line=table(row, "location").get("row", 1),
                    code=row["code"] or "invalid-syntax",
                    message=row["message"],
                )
                for row in rows
            ]
        )

    def other_suppressions(self, base: Tree, tree: Tree) -> dict[str, str | None]:
        return {}

    def excuses(self, issue: LintIssue, old: Scan, request: ScanRequest) -> bool:
        return False
