def test_balance_adds_up_the_tree(tally):
    assert tally("balance Expenses --depth 2 --in EUR --csv").lines == [
        "account,balance",
        "Expenses,1999.50 EUR",
        "Expenses:Food,187.50 EUR",
        "Expenses:Household,12.00 EUR",
        "Expenses:Rent,1800.00 EUR",
    ]


def test_currencies_stay_apart(tally):
    assert tally("monthly Expenses:Food").lines == [
        "month                     sum",
        "2026-01  42.10 EUR, 30.00 USD",
        "2026-02            118.40 EUR",
    ]


def test_register_keeps_a_running_total(tally):
    assert tally("register Assets --payee grocer --csv").lines[1:] == [
        "2026-01-05,Grocer,Assets:Bank,-42.10 EUR,-42.10 EUR",
        "2026-02-03,Grocer,Assets:Bank,-130.40 EUR,-172.50 EUR",
    ]


def test_both_ends_of_a_period_count(tally):
    assert len(tally("register Expenses --from 2026-01-05 --to 2026-01-17").lines) == 3


def test_a_missing_price_is_an_error(tally):
    done = tally("balance --in CHF")
    assert done.status == 2
    assert "no price of EUR in CHF" in done.error
