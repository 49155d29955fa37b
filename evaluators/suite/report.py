"""Gathers the findings of the `pytest` check."""

import re

from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.runners.results import TestResult
from proofmill.evaluators.suite.failures import finding
from proofmill.evaluators.suite.sitting import Sitting
from proofmill.evaluators.verdict import Finding

KEY = "pytest"
SETTING_HINT = (
    "If a dependency is missing, name it in proofmill.toml under [environment] "
    "(extras, groups, requirements or packages)."
)
OF_THE_SURROUNDINGS = re.compile(
    r"No module named|fixture '.*' not found|\[Errno -?\d+\]|ImproperlyConfigured"
)


class Report:
    def __init__(self, subject: EvaluationInput, sitting: Sitting, ledger: Ledger) -> None:
        self.subject = subject
        self.sitting = sitting
        self.ledger = ledger
        self.base, self.exam, self.own = sitting.base.run, sitting.exam.run, sitting.own.run
        self.findings: list[Finding] = []
        self._told: set[tuple[str, str | None]] = set()
        logs = {"The change's tests": self.own.log}
        if self.exam is not self.own:
            logs["The base's tests"] = self.exam.log
        text = "\n".join(f"# {title}\n{log}" for title, log in logs.items())
        self.evidence = ledger.keep("pytest.log", text)

    def fail(self, message: str, result: TestResult | None, test: str = "") -> None:
        self._add(finding(KEY, message, test, result, self.subject.tree, self.evidence))

    def doubt(self, message: str, result: TestResult | None, test: str = "") -> None:
        """Something that stands in the way of a pass, and may not be the change's fault."""
        found = finding(KEY, message, test, result, self.subject.tree, self.evidence)
        self._add(found.model_copy(update={"status": "unresolved"}))

    def _add(self, found: Finding) -> None:
        # The base's tests and the change's often run into the same thing.
        if (found.message, found.observed) not in self._told:
            self._told.add((found.message, found.observed))
            self.findings.append(found)
