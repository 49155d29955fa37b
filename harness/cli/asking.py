"""The person at the terminal."""

import sys
from dataclasses import dataclass

from proofmill.harness.cli.summary import show_plan
from proofmill.harness.report.terminal import Screen
from proofmill.tasks.plan.model import Plan


@dataclass(frozen=True)
class AtTerminal:
    screen: Screen

    def answer(self, question: str) -> str:
        self.screen.idle()
        self.screen.line()
        self.screen.entry(("The spec leaves this open: ", "bold"), text=question)
        return self.screen.ask("Your answer, or Enter to leave it to the planner")

    def approve(self, plan: Plan, estimate: str) -> bool:
        self.screen.idle()
        show_plan(self.screen, plan)
        self.screen.line(f"\nEstimated cost: {estimate}.")
        return self.screen.confirm("Build this plan?")


def person_at(screen: Screen, yes: bool) -> AtTerminal | None:
    is_there = sys.stdin and sys.stdin.isatty() and screen.is_terminal
    return AtTerminal(screen) if is_there and not yes else None
