version: 1
tasks:
  - key: grade
    goal: Budgets work as the spec says.
    checklist:
      - key: from-the-shell
        text: The command converts, carries and sets its exit status
        command:
          run: >-
            cp examples/* . && echo "2026-01-01 budget Expenses:Food 90.00 EUR" >> home.journal &&
            python -m tally -f home.journal budget 2026-02 --csv --carry
          exit: 1
          stdout_equals: |
            account,budget,carried,spent,left
            Expenses:Food,90.00 EUR,20.90 EUR,118.40 EUR,-7.50 EUR
      - key: rules
        text: Budget lines, the report and the carry follow the spec
        pytest: tests/test_graded_budget.py
hidden_files:
  tests/test_graded_budget.py: |
    import pytest

    BOOKS = """
    2026-02-01 budget Out:Food 80 EUR
    2025-11-01 budget Out:Food 50 EUR
    2026-02-01 budget Out:Books 0 EUR
    2026-03-01 budget Out:Toys 5 EUR
    2025-10-31 Before any budget
      Out:Food 999 CHF
      Bank
    2025-11-30 budget supermarket
      Out:Food:Fruit 70 EUR
      Bank
    2026-02-01 Shop
      Out:Food 100 EUR
      Out:Foodbank 7 EUR
      Out:Travel 20 CHF
      Bank
    2026-02-28 Refund
      Out:Food -10 EUR
      Bank
    2026-03-01 Shop
      Out:Food 1 EUR
      Bank
    """


    def test_a_month(tally):
        done = tally("budget 2026-02 --csv", BOOKS)
        assert done.lines == [
            "account,budget,spent,left",
            "Out:Books,0.00 EUR,0.00 EUR,0.00 EUR",
            "Out:Food,80.00 EUR,90.00 EUR,-10.00 EUR",
        ]
        assert done.status == 1
        assert tally("budget 2026-02", BOOKS).lines[0].split() == ["account", "budget", "spent", "left"]


    def test_each_earlier_month_is_carried_at_its_own_budget(tally):
        done = tally("budget 2026-02 --csv --carry", BOOKS)
        assert done.lines[2] == "Out:Food,80.00 EUR,80.00 EUR,90.00 EUR,70.00 EUR"
        assert done.status == 0


    def test_a_month_before_any_budget(tally):
        done = tally("budget 2025-10 --csv", BOOKS)
        assert (done.status, done.lines) == (0, ["account,budget,spent,left"])


    def test_a_needed_price_is_missing(tally):
        books = BOOKS + "2026-02-01 budget Out:Travel 5 EUR"
        assert "no price of CHF" in tally("budget 2026-02", books).error
        assert tally("budget 2026-03", books).status == 0


    @pytest.mark.parametrize("month", ["2026-13", "2026", "2026-02-01", "soon"])
    def test_a_bad_month(tally, month):
        assert tally(f"budget {month}", BOOKS).status == 2


    @pytest.mark.parametrize(
        "line",
        [
            "2026-02-02 budget A 5 EUR",
            "2026-02-01 budget A -5 EUR",
            "2026-01-01 budget A 6 EUR",
            "2025-12-01 budget A 5 USD",
        ],
    )
    def test_a_bad_line(tally, line):
        done = tally("balance", f"2026-01-01 budget A 5 EUR\n{line}")
        assert done.status == 2
        assert "main.journal:2: " in done.error
