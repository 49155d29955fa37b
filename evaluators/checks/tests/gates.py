"""Compare and report the gates on a whole run, such as a coverage floor."""

from dataclasses import dataclass, field

from proofmill.evaluators.checks.tests.compare import Comparison
from proofmill.evaluators.checks.tests.findings import TestFindings
from proofmill.evaluators.checks.tests.runs import ComparedRuns
from proofmill.evaluators.checks.tests.same_failure import (
    without_noise,
)
from proofmill.evaluators.codes import Code
from proofmill.evaluators.runners.results import (
    GateFailure,
    TestRun,
)
from proofmill.evaluators.verdict import Finding, FindingStatus, integrity_finding

_ROUNDING = 0.005


@dataclass
class GateComparison:
    """The gates that call for a remark."""

    failed: list[GateFailure] = field(default_factory=list)
    """Gates that the change fails, and the base does not."""
    worse: list[GateFailure] = field(default_factory=list)
    """Gates that the base fails too, but by less, or for another reason."""
    weakened: list[GateFailure] = field(default_factory=list)
    """Gates that the change escapes by its edits to settings or tests."""
    old: list[GateFailure] = field(default_factory=list)


def compare_gates(
    base: TestRun, regression: TestRun, head: TestRun, head_under_base_gates: TestRun
) -> GateComparison:
    """Sort the gates that the runs of the change fail.

    The regression run lacks the change's new tests, so it does not count for a gate that has a
    measure. The change's own tests do, under the base's settings.
    """
    comparison = GateComparison()
    # A message can tell of the tests that ran, so only the base's tests can repeat it.
    repeated = {gate.name for gate in regression.gate_failures if _is_excused(gate, base)}
    for gate in head.gate_failures:
        if _is_excused(gate, base) or (gate.shortfall is None and gate.name in repeated):
            comparison.old.append(gate)
        elif any(old.name == gate.name for old in base.gate_failures):
            comparison.worse.append(gate)
        else:
            comparison.failed.append(gate)

    reported = {gate.name for gate in (*comparison.failed, *comparison.worse)}
    under_base = [gate for gate in regression.gate_failures if gate.shortfall is None]
    if head_under_base_gates is not head:
        under_base += [g for g in head_under_base_gates.gate_failures if g.shortfall is not None]
    for gate in under_base:
        if gate.name not in reported and not _is_excused(gate, base):
            comparison.weakened.append(gate)
    return comparison


def _is_excused(gate: GateFailure, base: TestRun) -> bool:
    """Return True if the base fails this gate too, and by no less."""
    for old in base.gate_failures:
        if old.name != gate.name:
            continue
        if old.shortfall is not None and gate.shortfall is not None:
            if gate.shortfall <= old.shortfall + _ROUNDING:
                return True
        elif _gist(old) == _gist(gate):
            return True
    return False


def _gist(gate: GateFailure) -> list[str]:
    """Return the lines of a message, without noise and without the rules around headings."""
    return [without_noise(line).strip("= ") for line in gate.message.split("\n")]


def report_gates(
    report: TestFindings, name: str, runs: ComparedRuns, comparison: Comparison
) -> None:
    """Report the gates on the whole run that the change fails, or escapes."""
    gates = compare_gates(runs.base, runs.regression.run, runs.head_gates, runs.base_gates)

    def add(gate: GateFailure, status: FindingStatus, message: str) -> None:
        finding = Finding(
            check=name,
            code=Code.GATE_FAILED,
            status=status,
            message=message,
            expected=f"{name} passes as a whole",
            observed=gate.message,
            evidence=runs.head.evidence,
            reproduce=runs.head.runner.command_for(""),
        )
        report.add(finding)

    for gate in gates.failed:
        add(gate, "failed", f"The run fails its {gate.name} gate")
    for gate in gates.worse:
        # Tests that cannot run here may be what meets the gate in the project's own CI.
        status: FindingStatus = "failed"
        if comparison.old_failures or runs.head.run.files or gate.shortfall is None:
            status = "unresolved"
        add(gate, status, f"The run fails its {gate.name} gate, and not just as the base does")
    for gate in gates.weakened:
        message = f"The change passes the {gate.name} gate only with its own settings or tests"
        report.integrity_findings.append(
            integrity_finding(Code.GATE_WEAKENED, message, observed=gate.message, accept="tests")
        )
    for gate in gates.old:
        text = f"The {gate.name} gate fails on the base too: {gate.message}"
        report.note_not_checked(Code.GATE_FAILS_ON_BASE, text)
