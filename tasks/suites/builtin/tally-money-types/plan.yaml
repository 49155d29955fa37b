version: 1
title: Types for money
tasks:
  - key: money
    goal: Add Money.
    checklist:
      - key: money-adds
        text: Money adds up within one currency
        pytest: tests/test_money.py
  - key: balance
    goal: Add Balance.
    needs: money
    checklist:
      - key: balance-adds
        text: A balance keeps currencies apart
        pytest: tests/test_balance.py
  - key: move
    goal: Move the program to the new types, and delete the old module.
    needs: balance
    checklist:
      - key: moved
        text: Postings hold Money, and the old module is gone
        command:
          run: |
            test ! -e tally/amounts.py && python -c "
            import pathlib, tally.parser
            print(tally.parser.load(pathlib.Path('examples/home.journal')).postings[0].amount)"
          stdout_equals: 1000.00 EUR
files:
  tests/test_money.py: |
    import pytest

    from tally.money import CurrencyMismatch, Money


    def test_money_adds_up_within_one_currency():
        assert str(Money.parse("1.5 EUR") * 3 + Money.parse("2 EUR")) == "6.50 EUR"
        with pytest.raises(CurrencyMismatch):
            Money.parse("1 EUR") + Money.parse("1 USD")
  tests/test_balance.py: |
    from tally.money import Balance, Money


    def test_a_balance_keeps_currencies_apart():
        balance = Balance([Money.parse("2 USD")]) + Money.parse("1 EUR")
        assert str(balance) == "1.00 EUR, 2.00 USD"
        assert balance["CHF"] == Money.parse("0 CHF")
