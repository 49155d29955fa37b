"""The three uses of `proofmill audit`: sample, label and report."""

import sys

from proofmill.evaluators.text import pluralize
from proofmill.harness.audit.auditing import Audit
from proofmill.harness.audit.cases import Case
from proofmill.harness.audit.display import show_exhibit, show_report
from proofmill.harness.audit.labels import OPINIONS, Labeller, Opinion
from proofmill.harness.cli.screen import Screen
from proofmill.sandbox.git.repository import Repository
from proofmill.tasks.errors import InputError, quote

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
