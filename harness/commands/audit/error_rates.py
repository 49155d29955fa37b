"""How often the verdict was wrong, by one labeller's labels."""

import math
from collections.abc import Sequence

from pydantic import BaseModel

from proofmill.harness.commands.audit.cases import Case, Decided
from proofmill.harness.commands.audit.labels import Label, Labeller
from proofmill.harness.statistics import wilson


class Share(BaseModel):
    rate: float | None
    """None while there are no labels to tell it from."""
    interval: tuple[float, float]


class Errors(Share):
    """Among the verdicts of one kind."""

    logged: int
    labelled: int
    unsure: int
    found: int
    in_all: tuple[int, int]
    """How many of the logged verdicts are wrong: those found, and the rest by the interval."""


class Rates(BaseModel):
    by: Labeller
    escaped_errors: Errors
    wasted_retries: Errors
    wrong_verdicts: Share
    disagreements: list[Label]


def rates(cases: Sequence[Case], labels: Sequence[Label]) -> list[Rates]:
    """Labellers are never pooled: a model's labels must not pass for a person's."""
    found = []
    for labeller in dict.fromkeys(label.by for label in labels):
        own = [label for label in labels if label.by == labeller]
        # A label outlives its run's record. Where a verdict was given anew, the record's counts.
        verdicts = {label.case: label.verdict for label in own} | {c.id: c.verdict for c in cases}
        own = [label.model_copy(update={"verdict": verdicts[label.case]}) for label in own]
        strata = _errors("passed", verdicts, own), _errors("failed", verdicts, own)
        found.append(
            Rates(
                by=labeller,
                escaped_errors=strata[0],
                wasted_retries=strata[1],
                wrong_verdicts=_weighted(strata),
                disagreements=[label for label in own if _disagrees(label)],
            )
        )
    return found


def _disagrees(label: Label) -> bool:
    return (label.verdict, label.label) in (("passed", "wrong"), ("failed", "right"))


def _errors(verdict: Decided, verdicts: dict[str, Decided], labels: list[Label]) -> Errors:
    seen = [label for label in labels if label.verdict == verdict]
    labelled = sum(label.label != "unsure" for label in seen)
    found, logged = sum(map(_disagrees, seen)), list(verdicts.values()).count(verdict)
    low, high = wilson(found, labelled)
    rest = logged - labelled
    return Errors(
        rate=found / labelled if labelled else None,
        interval=(low, high),
        logged=logged,
        labelled=labelled,
        unsure=len(seen) - labelled,
        found=found,
        in_all=(found + math.floor(rest * low), found + math.ceil(rest * high)),
    )


def _weighted(strata: Sequence[Errors]) -> Share:
    """The sample is half passes whatever the log is, so each kind counts by its share of the log.

    The interval joins the two Wilson intervals by their distances from the rates (MOVER).
    """
    total = sum(stratum.logged for stratum in strata)
    parts = [(stratum.logged / total, stratum) for stratum in strata if stratum.logged]
    if any(stratum.rate is None for _, stratum in parts):
        low, high = (sum(weight * s.interval[end] for weight, s in parts) for end in (0, 1))
        return Share(rate=None, interval=(low, min(high, 1)))
    rate = sum(weight * (s.rate or 0) for weight, s in parts)
    below, above = (
        math.hypot(*(weight * (s.interval[end] - (s.rate or 0)) for weight, s in parts))
        for end in (0, 1)
    )
    return Share(rate=rate, interval=(max(0, rate - below), min(1, rate + above)))
