"""Caps hold by default, add up over `resume`, and say how to lift them."""

import pytest

from proofmill.harness.models.protocol import TokenUsage
from proofmill.harness.record import budget as budget_module
from proofmill.harness.record.budget import Budget, BudgetSpent, open_budget, read_clock
from proofmill.harness.record.events import Replied
from proofmill.harness.record.result import ReachedCap, Usage
from proofmill.harness.record.state_from_events import RunState
from proofmill.harness.record.store import RunRecord
from proofmill.tasks.settings.model import Settings
from support.live import eventually


class FakeTime:
    now = 1000.0

    def monotonic(self):
        return self.now


@pytest.fixture
def time(monkeypatch):
    fake = FakeTime()
    monkeypatch.setattr(budget_module, "time", fake)
    return fake


@pytest.fixture
def record(tmp_path):
    return RunRecord(tmp_path, RunState(), lambda event: None)


def refusal(budget):
    with pytest.raises(BudgetSpent) as spent:
        budget.check()
    return str(spent.value)


def test_money_has_a_default_cap_that_a_setting_lifts():
    budget = Budget(Usage())
    budget.set_caps(Settings())
    budget.charge(TokenUsage(input_tokens=1, usd=24.99), "priced")
    budget.check()
    budget.charge(TokenUsage(input_tokens=1, usd=0.51), "priced")

    assert refusal(budget) == (
        "The default budget of $25 is spent. To go on, pass --max-usd a new total, above 25.5."
    )
    budget.set_caps(Settings(max_usd=26))
    budget.check()


def test_minutes_add_up_over_resumes_but_not_between_them_or_while_a_person_thinks(time, record):
    with open_budget(record, Settings()) as budget:
        time.now += 400 * 60
        with budget.paused():
            time.now += 9999
            assert budget.seconds_left == 80 * 60
    time.now += 99999

    with open_budget(record, Settings()) as budget:
        time.now += 79 * 60
        budget.check()
        time.now += 60
        assert refusal(budget).startswith("The default 480 minutes are up.")
    with open_budget(record, Settings(max_minutes=500)) as budget:
        assert budget.seconds_left == 20 * 60


def test_time_is_on_the_disk_before_the_run_ends(time, record, monkeypatch):
    monkeypatch.setattr(budget_module, "_TICK_SECONDS", 0.01)
    with open_budget(record, Settings()):
        time.now += 3600
        assert eventually(lambda: read_clock(record.folder) == 3600)


@pytest.mark.parametrize("text", ["", "[]", '{"seconds": -1}', '{"seconds": NaN}'])
def test_a_damaged_clock_does_not_keep_a_run_from_going_on(tmp_path, text):
    (tmp_path / "clock.json").write_text(text)
    assert read_clock(tmp_path) == 0


def test_a_model_with_no_price_is_named_once_and_frees_no_other_from_the_cap(tmp_path):
    heard = []
    record = RunRecord(tmp_path, RunState(), heard.append)
    with open_budget(record, Settings()) as budget:
        for model, usd in (("local", None), ("priced", 20), ("local", None)):
            budget.charge(TokenUsage(input_tokens=1, usd=usd), model)
            usage, total = Usage(input_tokens=1, usd=usd), budget.spent
            record.emit(
                Replied(role="planner", model=model, text="", calls=[], usage=usage, total=total)
            )
        budget.check()

    [said] = [event.text for event in heard if event.type == "said"]
    assert said.startswith("No price is known for local, so the cap of $25 cannot be applied")
    with open_budget(record, Settings()) as resumed:
        resumed.charge(TokenUsage(input_tokens=1, usd=5), "priced")
        assert resumed.spent.usd is None
        assert "budget of $25 is spent" in refusal(resumed)


def test_the_error_names_the_cap_that_was_reached(time):
    budget = Budget(Usage(input_tokens=1, usd=25.001))
    with pytest.raises(BudgetSpent) as money:
        budget.check()
    budget.set_caps(Settings(max_usd=30, max_minutes=1))
    time.now += 90
    with pytest.raises(BudgetSpent) as minutes:
        budget.check()

    assert money.value.cap == ReachedCap(unit="usd", spent=25.01)
    assert minutes.value.cap == ReachedCap(unit="minutes", spent=1.5)


def test_what_an_earlier_step_spent_lowers_the_cap():
    budget = Budget(Usage())
    budget.deduct(None)
    budget.deduct(20)
    budget.check()
    budget.charge(TokenUsage(input_tokens=1, usd=5), "priced")

    assert "budget of $5 is spent" in refusal(budget)
