version: 1
title: Two reports of wrong totals
tasks:
  - key: fix
    goal: Fix the causes of both reports.
    checklist:
      - key: car
        text: The nursery is no car expense
        pytest: tests/test_reported.py::test_car
      - key: split
        text: An assertion holds although its postings stand in two files
        pytest: tests/test_reported.py::test_split
files:
  tests/test_reported.py: |
    def test_car(tally):
        books = "2026-03-02 Both\n  Expenses:Car:Fuel 60 EUR\n  Expenses:Care 400 EUR\n  Assets:Bank"
        assert tally("monthly Expenses:Car --csv", books).lines[1:] == ["2026-03,60.00 EUR"]


    def test_split(tally, tmp_path):
        (tmp_path / "card.journal").write_text("2026-01-09 Shop\n  Food 30 EUR\n  Bank")
        books = """
            2026-01-31 assert Bank -30 EUR
            2026-02-25 Employer
              Bank 100 EUR
              Salary
            include card.journal
        """
        assert tally("check", books).status == 0
