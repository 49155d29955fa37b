"""Sampling, the error rates, and the file of labels."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from scipy.stats import binomtest

from proofmill.evaluators.verdict import Verdict
from proofmill.harness.commands.audit.blind_sample import (
    AuditCase,
    CaseContext,
    ModelCost,
    draw_sample,
    read_verdict_log,
)
from proofmill.harness.commands.audit.error_rates import estimate_rates
from proofmill.harness.commands.audit.labels import Label, Labeller, LabelStore
from proofmill.harness.record import events
from proofmill.harness.record.result import Usage
from proofmill.harness.record.store import new_record
from proofmill.tasks.errors import InputError

PERSON, MODEL = Labeller(name="a", kind="person"), Labeller(name="a", kind="model")


def logged(passes, fails):
    verdicts = ["passed"] * passes + ["failed"] * fails
    return [AuditCase(f"c{n}", None, v, "", None, CaseContext()) for n, v in enumerate(verdicts)]


def label(case, opinion, by=PERSON):
    return Label(case=case.id, run="r", verdict=case.verdict, label=opinion, by=by)


def test_a_sample_is_seeded_balanced_and_shuffled():
    cases = logged(95, 5)
    assert (
        draw_sample(cases, (), 6, seed=1)
        == draw_sample(cases[::-1], (), 6, seed=1)
        != draw_sample(cases, (), 6, 2)
    )
    samples = [[case.verdict for case in draw_sample(cases, (), 6, seed)] for seed in range(100)]
    assert {sample.count("failed") for sample in samples} == {3}
    assert len(set(map(tuple, samples))) > 15
    assert len(draw_sample(cases, (), 40, seed=0)) == 40


def test_one_case_at_a_time_reaches_both_kinds_and_repeats_none():
    cases, seen = logged(50, 50), []
    for _ in range(40):
        seen += draw_sample(cases, {case.id for case in seen}, 1, seed=0)
    assert len(set(seen)) == 40
    assert 12 < sum(case.verdict == "failed" for case in seen) < 28


def test_rates_weigh_each_kind_by_its_share_of_the_log():
    cases = logged(90, 10)
    opinions = ["wrong"] + ["right"] * 9 + ["unsure"] + ["right"] * 5 + ["wrong"] * 5
    labels = [*map(label, cases[:11] + cases[90:], opinions), label(cases[1], "wrong", MODEL)]

    person, model = estimate_rates(cases, labels)

    escaped, wasted = person.escaped_errors, person.wasted_retries
    assert (escaped.found, escaped.labelled, escaped.unsure, escaped.in_all) == (1, 10, 1, (2, 34))
    assert escaped.interval == pytest.approx(tuple(binomtest(1, 10).proportion_ci(method="wilson")))
    assert (wasted.rate, wasted.in_all) == (0.5, (5, 5))
    assert person.wrong_verdicts.rate == pytest.approx(0.9 * 0.1 + 0.1 * 0.5)  # Not 6 of 20.
    assert (model.escaped_errors.rate, model.wasted_retries.rate) == (1, None)
    assert model.wrong_verdicts.rate is None


def test_the_weighted_interval_covers_a_known_rate():
    cases, chance, covered = logged(160, 40), random.Random(0), 0
    says = {"passed": (["wrong", "right"], [1, 9]), "failed": (["right", "wrong"], [4, 6])}
    for seed in range(400):
        sample = draw_sample(cases, (), 40, seed)
        labels = [label(case, chance.choices(*says[case.verdict])[0]) for case in sample]
        low, high = estimate_rates(cases, labels)[0].wrong_verdicts.interval
        covered += low <= 0.8 * 0.1 + 0.2 * 0.4 <= high
    assert 0.92 <= covered / 400 <= 0.99


def test_the_log_counts_decided_verdicts_and_the_reviewers_cost(tmp_path):
    with new_record(tmp_path, "a", lambda _: None) as record:
        for tree, outcome in [
            ("a", "error"),
            ("a", "passed"),
            ("b", "unresolved"),
            ("c", "failed"),
        ]:
            record.emit(
                events.Evaluated(tree=tree, plan_revision=1, verdict=Verdict(outcome=outcome))
            )
        for role, usd in [("reviewer", 1), ("plan_reviewer", 2), ("generator", None)]:
            used = Usage(input_tokens=1, cache_read_tokens=10, usd=usd)
            record.emit(
                events.Replied(role=role, model="", text="", calls=[], usage=used, total=used)
            )
    (damaged := record.folder.with_name("damaged")).mkdir()
    (damaged / "events.jsonl").write_text("{]\n")
    warnings = []

    log = read_verdict_log(tmp_path, warnings.append)

    assert ([case.verdict for case in log.cases], log.undecided) == (["passed", "failed"], 1)
    assert (log.reviewer_cost, log.total_cost) == (ModelCost(2, 22, 3), ModelCost(3, 33, None))
    assert [text.split(":")[0] for text in warnings] == ["Left out damaged"]


def test_labels_given_at_once_are_all_kept(tmp_path):
    cases = logged(40, 0)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda case: LabelStore(tmp_path).add([label(case, "right")]), cases))
    assert {each.case for each in LabelStore(tmp_path).read()} == {case.id for case in cases}


@pytest.mark.parametrize(("cut", "left"), [(1, ["c0", "c1"]), (20, ["c0"])])
def test_a_write_that_was_cut_short_harms_no_other_label(tmp_path, cut, left):
    labels, cases = LabelStore(tmp_path), logged(2, 0)
    labels.add([label(case, "right") for case in cases])
    labels.file.write_bytes(labels.file.read_bytes()[:-cut])
    assert [each.case for each in labels.read()] == left
    labels.add([label(cases[0], "wrong")])
    assert [each.label for each in labels.read()] == ["wrong", "right"][: len(left)]


def test_a_label_of_a_later_version_is_refused(tmp_path):
    labels = LabelStore(tmp_path)
    labels.add([label(logged(1, 0)[0], "right")])
    labels.file.write_text(labels.file.read_text().replace('"version":1', '"version":2'))
    with pytest.raises(InputError, match=r"labels\.jsonl:1: "):
        labels.read()
