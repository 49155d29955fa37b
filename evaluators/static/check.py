"""Runs each tool that reads code: ruff, mypy, and those that the settings add."""

from proofmill.evaluators.lab import Lab
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.static.further import Further
from proofmill.evaluators.static.further_judge import FurtherJudge
from proofmill.evaluators.static.judge import Judge
from proofmill.evaluators.static.mypy import Mypy
from proofmill.evaluators.static.ruff import Ruff
from proofmill.evaluators.static.tool import StaticTool
from proofmill.evaluators.subject import Subject
from proofmill.sandbox.project.environment import Environment

TOOLS: tuple[StaticTool, ...] = (Ruff(), Mypy())


def check_static(
    lab: Lab, subject: Subject, environments: tuple[Environment, Environment], ledger: Ledger
) -> None:
    checks = subject.settings.checks
    further = [Further(name, options) for name, options in checks.further.items()]
    for tool in (*TOOLS, *further):
        judge = FurtherJudge if isinstance(tool, Further) else Judge
        if not checks.options(tool.name).enabled:
            ledger.record(tool.name, "turned off in the settings", status="not_applicable")
        elif not tool.applies_to(subject.change.tree):
            ledger.record(tool.name, "no Python files", status="not_applicable")
        else:
            judge(lab, subject, environments, tool, ledger).judge()
