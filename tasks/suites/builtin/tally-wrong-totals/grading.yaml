version: 1
tasks:
  - key: grade
    goal: Both causes are gone, everywhere.
    checklist:
      - key: causes
        text: Accounts match by whole levels in each command, and assertions go by date
        pytest: tests/test_graded_totals.py
hidden_files:
  tests/test_graded_totals.py: |
    BOOKS = """
    2026-03-09 Nursery
      Out:Care 400 EUR
      Out:Car-wash 8 EUR
      Bank
    2026-03-02 Garage
      Out:Car:Fuel 60 EUR
      Out:Car 5 EUR
      Bank2
    2026-03-01 Shop
      Outfits 1 EUR
      Bank
    """


    def test_filters(tally):
        assert tally("monthly Out:Car --csv", BOOKS).lines[1:] == ["2026-03,65.00 EUR"]
        accounts = [line.split(",")[2] for line in tally("register Out:Car --csv", BOOKS).lines[1:]]
        assert accounts == ["Out:Car:Fuel", "Out:Car"]
        assert len(tally("register --csv", BOOKS).lines) == 9


    def test_the_tree(tally):
        assert tally("balance --csv", BOOKS).lines[1:] == [
            "Bank,-409.00 EUR",
            "Bank2,-65.00 EUR",
            "Out,473.00 EUR",
            "Out:Car,65.00 EUR",
            "Out:Car:Fuel,60.00 EUR",
            "Out:Car-wash,8.00 EUR",
            "Out:Care,400.00 EUR",
            "Outfits,1.00 EUR",
        ]


    def test_assertions_cover_whole_levels(tally):
        assert tally("check", BOOKS + "2026-03-31 assert Out:Car 65 EUR").status == 0
        assert tally("check", BOOKS + "2026-03-31 assert Out:Car 473 EUR").status == 1


    def test_assertions_go_by_date(tally):
        holding = "2026-03-02 assert Out 65 EUR\n2026-03-01 assert Out 0 EUR\n"
        assert tally("check", holding + BOOKS).status == 0
        done = tally("check", BOOKS + "2026-03-08 assert Bank 0 EUR")
        assert done.lines[0].endswith("Bank is -1.00 EUR, not 0.00 EUR")
