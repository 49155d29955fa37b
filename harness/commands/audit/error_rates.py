"""Estimate from the labels how often the verdicts were wrong."""

import math
from collections.abc import Sequence

from pydantic import BaseModel

from proofmill.harness.commands.audit.blind_sample import AuditCase, DecidedOutcome
from proofmill.harness.commands.audit.labels import Label, Labeller
from proofmill.harness.statistics import wilson


class RateEstimate(BaseModel):
    """A rate with its 95% interval."""

    rate: float | None
    """None while there are no labels to estimate it from."""
    interval: tuple[float, float]


class ErrorRate(RateEstimate):
    """The rate of wrong verdicts among the passes, or among the fails."""

    logged: int
    labelled: int
    unsure: int
    found: int
    in_all: tuple[int, int]
    """How many of the logged verdicts are wrong: those found, and the rest by the interval."""


class LabellerRates(BaseModel):
    """The error rates according to one labeller."""

    by: Labeller
    escaped_errors: ErrorRate
    """Passes of a wrong change."""
    wasted_retries: ErrorRate
    """Fails of a right change."""
    wrong_verdicts: RateEstimate
    disagreements: list[Label]


def estimate_rates(cases: Sequence[AuditCase], labels: Sequence[Label]) -> list[LabellerRates]:
    """Return each labeller's rates. They are never pooled: a model must not pass for a person."""
    labels_by_labeller: dict[Labeller, list[Label]] = {}
    for label in labels:
        labels_by_labeller.setdefault(label.by, []).append(label)
    return [_labeller_rates(by, cases, own) for by, own in labels_by_labeller.items()]


def _labeller_rates(by: Labeller, cases: Sequence[AuditCase], labels: list[Label]) -> LabellerRates:
    # A label outlives its run's record. If the record still exists, its latest verdict counts.
    verdict_by_case = {label.case: label.verdict for label in labels}
    for case in cases:
        verdict_by_case[case.id] = case.verdict
    labels = [label.model_copy(update={"verdict": verdict_by_case[label.case]}) for label in labels]

    verdicts = list(verdict_by_case.values())
    escaped_errors = _error_rate("passed", verdicts, labels)
    wasted_retries = _error_rate("failed", verdicts, labels)
    return LabellerRates(
        by=by,
        escaped_errors=escaped_errors,
        wasted_retries=wasted_retries,
        wrong_verdicts=_weighted_rate([escaped_errors, wasted_retries]),
        disagreements=[label for label in labels if label.contradicts_verdict],
    )


def _error_rate(
    verdict: DecidedOutcome, all_verdicts: list[DecidedOutcome], all_labels: list[Label]
) -> ErrorRate:
    labels = [label for label in all_labels if label.verdict == verdict]
    logged = all_verdicts.count(verdict)
    labelled = sum(label.label != "unsure" for label in labels)
    found = sum(label.contradicts_verdict for label in labels)
    low, high = wilson(found, labelled)
    unlabelled = logged - labelled
    return ErrorRate(
        rate=found / labelled if labelled else None,
        interval=(low, high),
        logged=logged,
        labelled=labelled,
        unsure=len(labels) - labelled,
        found=found,
        in_all=(found + math.floor(unlabelled * low), found + math.ceil(unlabelled * high)),
    )


def _weighted_rate(strata: Sequence[ErrorRate]) -> RateEstimate:
    """Return the rate over all verdicts, with passes and fails weighted by their share of the log.

    The weights are needed because the sample is half passes, whatever the log is. The interval
    joins the two Wilson intervals by their distances from the rates (MOVER).
    """
    total = sum(stratum.logged for stratum in strata)
    weighted = [(stratum.logged / total, stratum) for stratum in strata if stratum.logged]
    rate = 0.0
    distances_below = []
    distances_above = []
    for weight, stratum in weighted:
        if stratum.rate is None:
            return _bounds_only(weighted)
        low, high = stratum.interval
        rate += weight * stratum.rate
        distances_below.append(weight * (stratum.rate - low))
        distances_above.append(weight * (high - stratum.rate))
    low = max(0, rate - math.hypot(*distances_below))
    high = min(1, rate + math.hypot(*distances_above))
    return RateEstimate(rate=rate, interval=(low, high))


def _bounds_only(weighted: Sequence[tuple[float, ErrorRate]]) -> RateEstimate:
    """Return the weighted bounds and no rate, for when one kind of verdict has no labels."""
    low = sum(weight * stratum.interval[0] for weight, stratum in weighted)
    high = sum(weight * stratum.interval[1] for weight, stratum in weighted)
    return RateEstimate(rate=None, interval=(low, min(high, 1)))
