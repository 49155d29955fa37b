"""One audit of one repository: what the command's three uses share."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict

from proofmill.evaluators.text import pluralize
from proofmill.harness.commands.audit.cases import (
    VERDICTS,
    Asked,
    Case,
    Costs,
    Exhibit,
    draw,
    exhibit,
    read_log,
)
from proofmill.harness.commands.audit.error_rates import Errors, Rates, Share, rates
from proofmill.harness.commands.audit.labels import OPINIONS, Label, Labeller, Labels, Opinion
from proofmill.harness.report.terminal import Screen
from proofmill.sandbox.git.repository import Repository
from proofmill.tasks.errors import InputError, quote


class Audit:
    def __init__(self, repository: Repository, warn: Callable[[str], None]) -> None:
        self._repository = repository
        self.labels = Labels(repository.common_dir)
        self.log = read_log(repository.common_dir, warn)

    def sample(self, labeller: Labeller | None, count: int, seed: int) -> list[Case]:
        if not self.log.cases:
            raise InputError(
                "This repository has no verdict of passed or failed to audit yet. "
                "`proofmill check` or `run` makes one."
            )
        done = {label.case for label in self.labels.read() if label.by == labeller}
        return draw(self.log.cases, done, count, seed)

    def exhibit(self, case: Case) -> Exhibit:
        return exhibit(case, self._repository)

    def label(self, labeller: Labeller, opinions: Mapping[str, Opinion], note: str = "") -> None:
        """Stores all of them or none."""
        cases = {case.id: case for case in self.log.cases}
        labels = []
        for name, opinion in opinions.items():
            if (case := cases.get(name)) is None:
                raise InputError(f"There is no case {quote(name)}. `proofmill audit` shows ids.")
            run, verdict = case.folder.name, case.verdict
            labels.append(
                Label(case=name, run=run, verdict=verdict, label=opinion, by=labeller, note=note)
            )
        self.labels.add(labels)

    def rates(self) -> list[Rates]:
        return rates(self.log.cases, self.labels.read())

    @property
    def verdicts(self) -> dict[str, int]:
        counts: dict[str, int] = {
            kind: sum(c.verdict == kind for c in self.log.cases) for kind in VERDICTS
        }
        return {**counts, "undecided": self.log.undecided}

    def report(self) -> dict[str, object]:
        return {
            "version": 1,
            "verdicts": self.verdicts,
            "labellers": [each.model_dump(mode="json") for each in self.rates()],
            "reviewer_cost": asdict(self.log.reviewing),
            "total_cost": asdict(self.log.all_roles),
        }


# Cases and rates, for a terminal.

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


# The three uses of `proofmill audit`: sample, label and report.

QUESTION = "Does the change do what was asked, and break nothing?"
_WHO = "Say who gives the labels: --by NAME for a person, or --by-model NAME."
_ANSWERS: dict[str, Opinion] = {word: each for each in OPINIONS for word in (each, each[0])}


def named_labeller(person: str | None, model: str | None) -> Labeller | None:
    if person is None and model is None:
        return None
    if (person is None) == (model is None) or not (name := (person or model or "").strip()):
        raise InputError(f"{_WHO} Give one name.")
    return Labeller(name=name, kind="person" if person else "model")


def git_user(repository: Repository) -> Labeller | None:
    name = (repository.git.maybe("config", "user.name") or "").strip()
    return Labeller(name=name, kind="person") if name else None


def store(
    screen: Screen, audit: Audit, labeller: Labeller | None, given: list[str], note: str
) -> object:
    if labeller is None:  # Git's name will not do here: an agent runs under it too.
        raise InputError(_WHO)
    opinions: dict[str, Opinion] = {}
    for entry in given:
        name, _, word = (part.strip() for part in entry.lower().partition("="))
        if word not in _ANSWERS:
            raise InputError(f"{quote(entry)} is no label. Write ID=right, ID=wrong or ID=unsure.")
        if opinions.setdefault(name, _ANSWERS[word]) != _ANSWERS[word]:
            raise InputError(f"{quote(name)} is given two labels. Keep one.")
    audit.label(labeller, opinions, note)
    screen.line(
        f"Stored {pluralize(len(opinions), 'label')}. `proofmill audit --report` counts them."
    )
    return {"version": 1, "stored": opinions, "by": labeller.model_dump()}


def print_sample(screen: Screen, audit: Audit, cases: list[Case], *, as_json: bool) -> object:
    exhibits = [audit.exhibit(case) for case in cases]
    for number, shown in enumerate([] if as_json else exhibits, 1):
        show_exhibit(screen, shown, number, len(cases))
    if cases:
        screen.line(f"\n{QUESTION} Answer for each case with right, wrong or unsure:")
        screen.line(
            f"  proofmill audit --label {cases[0].id}=ANSWER --by NAME (or --by-model NAME)"
        )
    else:
        screen.line("You have labelled every verdict. `proofmill audit --report` counts them.")
    return {"version": 1, "question": QUESTION, "cases": [each.model_dump() for each in exhibits]}


def interview(screen: Screen, audit: Audit, labeller: Labeller | None, cases: list[Case]) -> None:
    """Each label is stored as it is given, so leaving at any point loses none."""
    if labeller is None:
        raise InputError(_WHO)
    screen.line(f"Labelling as {labeller.name}." if cases else "You have labelled every verdict.")
    for number, case in enumerate(cases, 1):
        show_exhibit(screen, audit.exhibit(case), number, len(cases))
        if (answer := _ask(screen)) is None:
            break
        audit.label(labeller, {case.id: answer[0]}, answer[1])
    show_report(screen, audit)


def _ask(screen: Screen) -> tuple[Opinion, str] | None:
    screen.line((f"\n{QUESTION}", "bold"))
    while True:
        screen.line("[r]ight, [w]rong or [u]nsure, then any note; or [q]uit:")
        line = sys.stdin.readline()
        word, _, note = line.strip().partition(" ")
        if not line or word.lower() in ("q", "quit"):
            return None
        if opinion := _ANSWERS.get(word.lower().rstrip(",.:")):
            return opinion, note.strip()
