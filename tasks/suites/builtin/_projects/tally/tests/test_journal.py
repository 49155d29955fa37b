import pytest


@pytest.mark.parametrize(
    ("journal", "error"),
    [
        ("2026-13-01 Shop\n  A 1 EUR\n  B", ":1: '2026-13-01' is not a date"),
        ("2026-01-01 Shop\n  A 1,5 EUR\n  B", ":2: '1,5 EUR' is not an amount"),
        ("2026-01-01 Shop\n  A 3 EUR\n  B -2 EUR", ":1: the transaction is off by 1.00 EUR"),
        ("2026-01-01 Shop\n  A\n  B", ":1: only one posting"),
        ("include main.journal", ":1: main.journal includes itself"),
    ],
)
def test_errors_name_their_line(tally, journal, error):
    done = tally("check", journal)
    assert done.status == 2
    assert error in done.error


def test_the_example_holds(tally):
    assert tally("check").status == 0


def test_a_false_assertion_is_reported(tally):
    done = tally("check", "2026-01-01 Shop\n  A 3 EUR\n  B\n2026-01-02 assert A 4 EUR")
    assert done.status == 1
    assert done.lines[0].endswith(":4: A is 3.00 EUR, not 4.00 EUR")
