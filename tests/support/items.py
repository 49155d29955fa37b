"""Checks many checklist items in one evaluation, since each evaluation takes seconds."""

from pathlib import Path

from support.repos import check, make_repo

TOOLS_OFF = {"checks": {tool: {"enabled": False} for tool in ("pytest", "mypy", "ruff")}}
SITE = {"site_app.py": Path(__file__).with_name("site.py").read_text()}


def check_items(folder, files, items, plan=None, **options):
    """`items` maps keys to the rest of each item. Returns the result."""
    checklist = [{"key": key, "text": key, **item} for key, item in items.items()]
    tasks = [{"key": "task", "goal": "Work.", "checklist": checklist}]
    whole = {"version": 1, "settings": TOOLS_OFF, "tasks": tasks, **(plan or {})}
    return check(make_repo(folder / "repo", files), whole, **options)


def finding(result, key):
    found = [found for found in result.findings if found.check == key]
    assert found, f"{key} has no finding: {result.checks} {result.error}"
    return found[0]


class RecordingSink:
    """An `ArtifactSink` that keeps everything in memory."""

    def __init__(self):
        self.checks = []
        self.files = {}
        self.failing_tests = []

    def advanced(self, name, done, total):
        pass

    def failing(self, test, message):
        self.failing_tests.append(test)

    def rerunning(self, name, tests, attempt, most):
        pass

    def checked(self, check):
        self.checks.append(check)

    def keep(self, name, content):
        self.files[name] = content
        return name
