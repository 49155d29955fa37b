"""Why a commit makes no task."""

REASONS = {
    "merge": "is a merge",
    "no_parent": "is the first, or the oldest in a shallow clone",
    "message": "has no usable message",
    "too_large": "is too large",
    "no_tests": "changes no test",
    "no_source": "changes no Python source",
    "submodule": "moves a submodule",
    "unnamed": "has tests that need what its message never names",
    "environment": "has no environment to test it in",
    "leak": "depends on a release of the project itself",
    "pytest": "has tests that pytest cannot run",
    "no_failure": "makes no failing test pass",
    "flaky": "makes only flaky tests pass",
}


class Skip(Exception):
    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{REASONS[reason]}: {detail}" if detail else REASONS[reason])
        self.reason = reason
        self.detail = detail
