version: 1
title: Monthly budgets
tasks:
  - key: read
    goal: Read budget lines from the journal, and refuse bad ones.
    checklist:
      - key: reads
        text: A budget line is accepted on the first of a month only
        pytest: tests/test_budget_lines.py
  - key: report
    goal: Add the budget command.
    needs: read
    checklist:
      - key: overspent
        text: An overspent month is shown, and exits with 1
        command:
          run: >-
            cp examples/* . && echo "2026-01-01 budget Expenses:Food 100.00 EUR" >> home.journal &&
            python -m tally -f home.journal budget 2026-02 --csv
          exit: 1
          stdout_equals: |
            account,budget,spent,left
            Expenses:Food,100.00 EUR,118.40 EUR,-18.40 EUR
  - key: carry
    goal: Add --carry.
    needs: report
    checklist:
      - key: carries
        text: What January left pays for February
        command:
          run: >-
            cp examples/* . && echo "2026-01-01 budget Expenses:Food 100.00 EUR" >> home.journal &&
            python -m tally -f home.journal budget 2026-02 --csv --carry
          stdout_equals: |
            account,budget,carried,spent,left
            Expenses:Food,100.00 EUR,30.90 EUR,118.40 EUR,12.50 EUR
files:
  tests/test_budget_lines.py: |
    def test_a_budget_starts_on_the_first(tally):
        assert tally("check", "2026-01-01 budget Expenses:Food 100 EUR").status == 0
        done = tally("check", "; Plans\n2026-01-15 budget Expenses:Food 100 EUR")
        assert done.status == 2
        assert "main.journal:2: " in done.error
