"""Cases and rates, for a terminal."""

from proofmill.evaluators.text import pluralize
from proofmill.harness.audit.auditing import Audit
from proofmill.harness.audit.cases import Costs
from proofmill.harness.audit.exhibit import Asked, Exhibit
from proofmill.harness.audit.rates import Errors, Rates, Share
from proofmill.harness.cli.screen import Screen

_NO_PLAN = "No plan. The change had to work, and to break nothing."
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def show_exhibit(screen: Screen, shown: Exhibit, number: int, total: int) -> None:
    screen.line((f"\n=== Case {number} of {total}: {shown.id} ===", "bold"))
    if shown.spec:
        _section(screen, "The whole spec (this change answers only for the task below)", shown.spec)
    if shown.earlier_tasks:
        _section(screen, "Built earlier, and must go on holding", _tasks(shown.earlier_tasks))
    _section(screen, "Task", _tasks(shown.tasks) or _NO_PLAN)
    screen.line(("\nDiff", "bold"))
    for line in (shown.diff or "(none)").split("\n"):
        screen.line("  ", (line, _DIFF_STYLES.get(line[:1], "")))
    for name, text in shown.output.items():
        _section(screen, f"Output: {name}", text)


def _section(screen: Screen, title: str, text: str) -> None:
    screen.line((f"\n{title}", "bold"))
    screen.line("  ", text.replace("\n", "\n  "))


def _tasks(tasks: list[Asked]) -> str:
    lines = []
    for task in tasks:
        lines += [task.goal.strip(), *(f"{key}: {text}" for key, text in task.requirements.items())]
        lines += [f"- {text}" for text in task.checklist]
    return "\n".join(lines)


def show_report(screen: Screen, audit: Audit) -> None:
    passed, failed, undecided = audit.verdicts.values()
    screen.line(f"\nVerdicts logged: {passed} passed, {failed} failed, {undecided} undecided.")
    if not (found := audit.rates()):
        screen.line("No labels yet. `proofmill audit` shows cases to label.")
    for rates in found:
        _show_rates(screen, rates)
    reviewing, total = audit.log.reviewing, audit.log.all_roles
    screen.line(f"\nReviewer's cost: {_cost(reviewing)}. All roles: {_cost(total)}.")


def _show_rates(screen: Screen, rates: Rates) -> None:
    whose = "Model-labelled by" if rates.by.kind == "model" else "Labelled by"
    screen.line((f"\n{whose} {rates.by.name}", "bold"), ", with 95% intervals")
    screen.entry("  Escaped errors  ", text=_errors(rates.escaped_errors, "passes", "wrong"))
    screen.entry("  Wasted retries  ", text=_errors(rates.wasted_retries, "fails", "right"))
    overall = f"{_share(rates.wrong_verdicts)}, weighted by the log's passes and fails"
    screen.entry("  Wrong verdicts  ", text=overall)
    for label in rates.disagreements:
        said = f"{label.verdict} in {label.run}, labelled {label.label}"
        screen.entry(f"  {label.case}      ", text=f"{said}: {label.note}" if label.note else said)


def _errors(errors: Errors, kind: str, opinion: str) -> str:
    if not errors.logged:
        return f"no {kind} are logged"
    low, high = errors.in_all
    unsure = f" ({errors.unsure} unsure, left out)" if errors.unsure else ""
    in_all = f"{low}" if low == high else f"{low} to {high}"
    return (
        f"{_share(errors)}: {errors.found} of {errors.labelled} {kind} labelled {opinion}{unsure}; "
        f"{in_all} of the {errors.logged} logged"
    )


def _share(share: Share) -> str:
    rate = "unknown" if share.rate is None else f"{share.rate:.1%}"
    return f"{rate} ({share.interval[0]:.1%} to {share.interval[1]:.1%})"


def _cost(costs: Costs) -> str:
    if not costs.requests:
        return "no model request is logged"
    price = "no known price" if costs.usd is None else f"${costs.usd:,.2f}"
    return f"{price}, {costs.tokens:,} tokens in {pluralize(costs.requests, 'request')}"
