version: 1
title: Split a bill
requirements:
  R1: An amount can be split among people without losing a cent.
files:
  packages/money/tests/test_split.py: |
    from money import split


    def test_no_cent_is_lost():
        assert split(100, 3) == [34, 33, 33]
tasks:
  - key: split
    goal: Add money.split(cents, people). The first people pay the odd cents.
    checklist:
      - key: no-cent-lost
        text: The shares add up to the amount
        covers: [R1]
        pytest: ["packages/money/tests/test_split.py"]
      - key: even-shares
        text: An amount that divides evenly gives equal shares
        covers: [R1]
        hidden: true
        examples:
          call: money:split
          cases:
            - {args: [90, 3], returns: [30, 30, 30]}
            - {args: [0, 2], returns: [0, 0]}
