version: 1
tasks:
  - key: grade
    goal: The new types are as the spec says, and the program behaves as before.
    checklist:
      - key: behaviour
        text: The types follow the spec, and the commands print what they did
        pytest: tests/test_graded_money.py
      - key: types
        text: mypy knows each result's type, and rejects misuse
        command:
          # Under --strict, an `ignore` on a line that has no error is an error itself.
          run: cat > caller.py && python -m mypy --strict --cache-dir=/dev/null caller.py
          stdin: |
            from decimal import Decimal
            from typing import assert_type

            from tally.model import Assertion, Posting, Price
            from tally.money import Balance, Money


            def use(m: Money, b: Balance, posting: Posting, claim: Assertion, price: Price) -> None:
                assert_type(m.quantity, Decimal)
                assert_type(m.currency, str)
                assert_type(Money.parse("1 EUR"), Money)
                assert_type((m + m, m - m, -m), tuple[Money, Money, Money])
                assert_type((m * 2, m * Decimal(2), m.rounded()), tuple[Money, Money, Money])
                assert_type((b + m, b + b, b["EUR"]), tuple[Balance, Balance, Money])
                assert_type(list(b), list[Money])
                assert_type((posting.amount, claim.amount, price.amount), tuple[Money, Money, Money])
                m + Decimal(1)  # type: ignore
                m * 1.5  # type: ignore
                m.quantity = Decimal(1)  # type: ignore
hidden_files:
  tests/test_graded_money.py: |
    import re
    from decimal import Decimal
    from pathlib import Path

    import pytest

    from tally.money import Balance, CurrencyMismatch, Money
    from tally.parser import load

    ROOT = Path(__file__).parents[1]
    of = Money.parse


    def test_money():
        assert of("1.005 EUR").quantity == Decimal("1.005")
        assert (of("5 EUR") - of("2 EUR"), -of("2 EUR")) == (of("3.00 EUR"), of("-2 EUR"))
        assert of("1.01 EUR") * Decimal("0.5") == of("0.505 EUR")
        assert of("0.505 EUR").rounded() == of("0.50 EUR")
        assert [str(of(f"{q} EUR")) for q in ("0.135", "-0.001")] == ["0.14 EUR", "0.00 EUR"]
        assert len({of("1 EUR"), of("1.0 EUR"), of("1 USD")}) == 2
        assert issubclass(CurrencyMismatch, ValueError)
        with pytest.raises(CurrencyMismatch):
            of("1 EUR") - of("0 USD")
        with pytest.raises(ValueError):
            of("NaN EUR")
        with pytest.raises((AttributeError, TypeError)):
            of("1 EUR").currency = "USD"


    def test_balance():
        lent = total = Balance(iter([of("2 USD"), of("1 EUR"), of("1 USD")]))
        total += of("-3 USD")
        assert list(lent) == [of("1 EUR"), of("3 USD")]
        assert total == Balance([of("1.00 EUR")])
        assert hash(total) == hash(Balance([of("1.00 EUR")]))
        assert (lent + total)["EUR"] == of("2 EUR")
        empty = total + of("-1 EUR")
        assert (empty, bool(empty), str(empty), empty["EUR"]) == (Balance(), False, "0", of("0 EUR"))
        assert total != empty


    def test_the_program_has_moved():
        journal = load(ROOT / "examples" / "home.journal")
        entries = [*journal.postings, *journal.assertions, *journal.prices]
        assert all(isinstance(entry.amount, Money) for entry in entries)
        assert not (ROOT / "tally" / "amounts.py").exists()
        assert not any(
            re.search(r"#\s*type:\s*ignore", path.read_text("utf-8"))
            for path in (ROOT / "tally").rglob("*.py")
        )


    def test_the_commands_print_what_they_did(tally):
        books = """
            2026-01-01 price USD 0.125 EUR
            2026-01-02 Shop
              A 1 USD
              A 1 USD
              B 0 EUR
              C
            2026-01-03 assert A 2 EUR
        """
        assert tally("balance --in EUR --csv", books).lines[1:] == ["A,0.24 EUR", "C,-0.25 EUR"]
        assert [line.split(",")[3:] for line in tally("register --csv", books).lines[1:]] == [
            ["1.00 USD", "1.00 USD"],
            ["1.00 USD", "2.00 USD"],
            ["0.00 EUR", "2.00 USD"],
            ["-2.00 USD", "0"],
        ]
        assert tally("check", books).lines[0].endswith("A is 0.00 EUR, not 2.00 EUR")
