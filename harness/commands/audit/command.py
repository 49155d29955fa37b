"""Carry out `proofmill audit`: show a sample, take labels, and report the error rates."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from proofmill.evaluators.formatting import pluralize
from proofmill.harness.commands.audit.blind_sample import (
    AuditCase,
    BlindCase,
    BlindTask,
    ModelCost,
    blind_case,
    draw_sample,
    read_verdict_log,
)
from proofmill.harness.commands.audit.error_rates import (
    ErrorRate,
    LabellerRates,
    RateEstimate,
    estimate_rates,
)
from proofmill.harness.commands.audit.labels import (
    LABEL_VALUES,
    Label,
    Labeller,
    LabelStore,
    LabelValue,
)
from proofmill.harness.report.safe_terminal_writer import Screen
from proofmill.sandbox.git.read_repository import Repository, open_repository
from proofmill.tasks.errors import InputError, quote

_QUESTION = "Does the change do what was asked, and break nothing?"
_WHO_LABELS = "Say who gives the labels: --by NAME for a person, or --by-model NAME."
_NO_PLAN = "No plan. The change had to work, and to break nothing."
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


@dataclass(frozen=True)
class AuditOptions:
    """The command's arguments."""

    repo: Path
    count: int
    seed: int
    labels: Sequence[str]
    """Each as ID=LABEL."""
    note: str
    person: str | None
    model: str | None
    report: bool
    as_json: bool


def run_audit(screen: Screen, options: AuditOptions) -> object:
    """Run the command, and return the document that --json prints."""
    labeller = _named_labeller(options.person, options.model)
    if options.note and not options.labels:
        raise InputError("--note goes with --label ID=LABEL. Add one, or drop the note.")
    with open_repository(options.repo) as repository:
        audit = _Audit(screen, repository)
        if options.labels:
            # Git's user name will not do here, because an agent runs under it too.
            stored = audit.store_given_labels(labeller, options.labels, options.note)
            if not options.report:
                return stored
        if options.report:
            return audit.show_report()

        labeller = labeller or _git_user(repository)
        cases = audit.sample(labeller, options.count, options.seed)
        is_interactive = screen.is_terminal and sys.stdin is not None and sys.stdin.isatty()
        if options.as_json or not is_interactive:
            return audit.show_sample(cases, as_json=options.as_json)
        audit.ask_for_labels(labeller, cases)
        return audit.show_report()


class _Audit:
    """The verdicts and labels of one repository."""

    def __init__(self, screen: Screen, repository: Repository) -> None:
        self._screen = screen
        self._repository = repository
        self._store = LabelStore(repository.common_dir)
        self._log = read_verdict_log(
            repository.common_dir, warn=lambda warning: screen.line((warning, "yellow"))
        )

    def sample(self, labeller: Labeller | None, count: int, seed: int) -> list[AuditCase]:
        """Draw cases that this labeller has not labelled yet."""
        if not self._log.cases:
            raise InputError(
                "This repository has no verdict of passed or failed to audit yet. "
                "`proofmill check` or `run` makes one."
            )
        labelled = {label.case for label in self._store.read() if label.by == labeller}
        return draw_sample(self._log.cases, labelled, count, seed)

    def show_sample(self, cases: list[AuditCase], *, as_json: bool) -> object:
        """Show the cases and how to label them. Return the JSON document."""
        screen = self._screen
        blinded = [blind_case(case, self._repository) for case in cases]
        if not as_json:
            for number, case in enumerate(blinded, 1):
                _show_case(screen, case, number, len(cases))
        if cases:
            screen.line(f"\n{_QUESTION} Answer for each case with right, wrong or unsure:")
            screen.line(
                f"  proofmill audit --label {cases[0].id}=ANSWER --by NAME (or --by-model NAME)"
            )
        else:
            screen.line("You have labelled every verdict. `proofmill audit --report` counts them.")
        documents = [case.model_dump() for case in blinded]
        return {"version": 1, "question": _QUESTION, "cases": documents}

    def ask_for_labels(self, labeller: Labeller | None, cases: list[AuditCase]) -> None:
        """Ask for each case's label and store it at once, so that leaving early loses none."""
        if labeller is None:
            raise InputError(_WHO_LABELS)
        if not cases:
            self._screen.line("You have labelled every verdict.")
            return
        self._screen.line(f"Labelling as {labeller.name}.")
        for number, case in enumerate(cases, 1):
            _show_case(self._screen, blind_case(case, self._repository), number, len(cases))
            answer = _ask_for_label(self._screen)
            if answer is None:
                return
            value, note = answer
            self._add_labels(labeller, {case.id: value}, note)

    def store_given_labels(
        self, labeller: Labeller | None, arguments: Sequence[str], note: str
    ) -> object:
        """Store the labels of the --label flags. Return the JSON document."""
        if labeller is None:
            raise InputError(_WHO_LABELS)
        values = _parse_label_arguments(arguments)
        self._add_labels(labeller, values, note)
        stored = pluralize(len(values), "label")
        self._screen.line(f"Stored {stored}. `proofmill audit --report` counts them.")
        return {"version": 1, "stored": values, "by": labeller.model_dump()}

    def show_report(self) -> object:
        """Show the error rates and the cost. Return the JSON document."""
        screen = self._screen
        log = self._log
        passed = log.count("passed")
        failed = log.count("failed")
        screen.line(
            f"\nVerdicts logged: {passed} passed, {failed} failed, {log.undecided} undecided."
        )
        all_rates = estimate_rates(log.cases, self._store.read())
        if not all_rates:
            screen.line("No labels yet. `proofmill audit` shows cases to label.")
        for rates in all_rates:
            _show_rates(screen, rates)
        screen.line(
            f"\nReviewer's cost: {_format_cost(log.reviewer_cost)}. "
            f"All roles: {_format_cost(log.total_cost)}."
        )
        return {
            "version": 1,
            "verdicts": {"passed": passed, "failed": failed, "undecided": log.undecided},
            "labellers": [rates.model_dump(mode="json") for rates in all_rates],
            "reviewer_cost": asdict(log.reviewer_cost),
            "total_cost": asdict(log.total_cost),
        }

    def _add_labels(self, labeller: Labeller, values: Mapping[str, LabelValue], note: str) -> None:
        """Store all of the labels, or none if a case id is unknown."""
        cases = {case.id: case for case in self._log.cases}
        labels = []
        for case_id, value in values.items():
            if case_id not in cases:
                raise InputError(f"There is no case {quote(case_id)}. `proofmill audit` shows ids.")
            case = cases[case_id]
            label = Label(
                case=case_id,
                run=case.folder.name,
                verdict=case.verdict,
                label=value,
                by=labeller,
                note=note,
            )
            labels.append(label)
        self._store.add(labels)


def _named_labeller(person: str | None, model: str | None) -> Labeller | None:
    """Return the labeller that --by or --by-model names, or None if neither is given."""
    if person is None and model is None:
        return None
    if model is None and person and person.strip():
        return Labeller(name=person.strip(), kind="person")
    if person is None and model and model.strip():
        return Labeller(name=model.strip(), kind="model")
    raise InputError(f"{_WHO_LABELS} Give one name.")


def _git_user(repository: Repository) -> Labeller | None:
    name = (repository.git.maybe("config", "user.name") or "").strip()
    if not name:
        return None
    return Labeller(name=name, kind="person")


def _parse_label_value(word: str) -> LabelValue | None:
    """Return the label that a word or its first letter stands for."""
    for value in LABEL_VALUES:
        if word in (value, value[0]):
            return value
    return None


def _parse_label_arguments(arguments: Sequence[str]) -> dict[str, LabelValue]:
    values: dict[str, LabelValue] = {}
    for argument in arguments:
        case_id, _, word = argument.lower().partition("=")
        case_id = case_id.strip()
        value = _parse_label_value(word.strip())
        if value is None:
            raise InputError(
                f"{quote(argument)} is not a label. Write ID=right, ID=wrong or ID=unsure."
            )
        if case_id in values and values[case_id] != value:
            raise InputError(f"{quote(case_id)} is given two labels. Keep one.")
        values[case_id] = value
    return values


def _ask_for_label(screen: Screen) -> tuple[LabelValue, str] | None:
    """Return the label and the note that the user types, or None if they quit."""
    screen.line((f"\n{_QUESTION}", "bold"))
    while True:
        screen.line("[r]ight, [w]rong or [u]nsure, then any note; or [q]uit:")
        line = sys.stdin.readline()
        word, _, note = line.strip().partition(" ")
        if not line or word.lower() in ("q", "quit"):
            return None
        value = _parse_label_value(word.lower().rstrip(",.:"))
        if value:
            return value, note.strip()


def _show_case(screen: Screen, case: BlindCase, number: int, total: int) -> None:
    screen.line((f"\n=== Case {number} of {total}: {case.id} ===", "bold"))
    if case.spec:
        _show_section(screen, "The whole spec (this change is only for the task below)", case.spec)
    if case.earlier_tasks:
        _show_section(
            screen, "Earlier tasks, which must still work", _format_tasks(case.earlier_tasks)
        )
    _show_section(screen, "Task", _format_tasks(case.tasks) or _NO_PLAN)
    screen.line(("\nDiff", "bold"))
    for line in (case.diff or "(none)").split("\n"):
        screen.line("  ", (line, _DIFF_STYLES.get(line[:1], "")))
    for name, text in case.output.items():
        _show_section(screen, f"Output: {name}", text)


def _show_section(screen: Screen, title: str, text: str) -> None:
    screen.line((f"\n{title}", "bold"))
    screen.line("  ", text.replace("\n", "\n  "))


def _format_tasks(tasks: list[BlindTask]) -> str:
    lines = []
    for task in tasks:
        lines.append(task.goal.strip())
        lines += [f"{key}: {text}" for key, text in task.requirements.items()]
        lines += [f"- {text}" for text in task.checklist]
    return "\n".join(lines)


def _show_rates(screen: Screen, rates: LabellerRates) -> None:
    heading = "Model-labelled by" if rates.by.kind == "model" else "Labelled by"
    screen.line((f"\n{heading} {rates.by.name}", "bold"), ", with 95% intervals")
    screen.entry("  Escaped errors  ", text=_format_errors(rates.escaped_errors, "passes", "wrong"))
    screen.entry("  Wasted retries  ", text=_format_errors(rates.wasted_retries, "fails", "right"))
    overall = f"{_format_rate(rates.wrong_verdicts)}, weighted by the log's passes and fails"
    screen.entry("  Wrong verdicts  ", text=overall)
    for label in rates.disagreements:
        text = f"{label.verdict} in {label.run}, labelled {label.label}"
        if label.note:
            text += f": {label.note}"
        screen.entry(f"  {label.case}      ", text=text)


def _format_errors(errors: ErrorRate, verdicts: str, label: LabelValue) -> str:
    if not errors.logged:
        return f"no {verdicts} are logged"
    found = f"{errors.found} of {errors.labelled} {verdicts} labelled {label}"
    if errors.unsure:
        found += f" ({errors.unsure} unsure, left out)"
    low, high = errors.in_all
    in_all = str(low)
    if high != low:
        in_all += f" to {high}"
    return f"{_format_rate(errors)}: {found}; {in_all} of the {errors.logged} logged"


def _format_rate(estimate: RateEstimate) -> str:
    low, high = estimate.interval
    interval = f"({low:.1%} to {high:.1%})"
    if estimate.rate is None:
        return f"unknown {interval}"
    return f"{estimate.rate:.1%} {interval}"


def _format_cost(cost: ModelCost) -> str:
    if not cost.requests:
        return "no model request is logged"
    amount = f"{cost.tokens:,} tokens in {pluralize(cost.requests, 'request')}"
    if cost.usd is None:
        return f"no known price, {amount}"
    return f"${cost.usd:,.2f}, {amount}"
