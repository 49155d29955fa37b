# The project that every case starts from. Model-written.
# It has no [project] table, so nothing is built and one cached environment serves all cases.
files:
  pytest.ini: |
    [pytest]
    pythonpath = .
    addopts = --doctest-modules
    testpaths = tests depot
  mypy.ini: |
    [mypy]
    files = depot
    check_untyped_defs = True
  ruff.toml: |
    [lint]
    select = ["E9", "F"]
  depot/__init__.py: ""
  depot/prices.py: |
    def total(cents: int, count: int) -> int:
        """Ten or more cost a tenth less."""
        full = cents * count
        if count >= 10:
            return full - full // 10
        return full


    def label(cents: int) -> str:
        """
        >>> label(1205)
        '12.05'
        """
        return f"{cents // 100}.{cents % 100:02}"
  depot/stock.py: |
    def take(held: int, wanted: int) -> int:
        if wanted > held:
            raise ValueError("not enough")
        return held - wanted


    def heading(name: str) -> str:
        return f"== {name} =="
  depot/legacy.py: |
    import os


    def weight() -> int:
        return "heavy"


    def volume(side: int) -> int:
        return side * side
  testkit/__init__.py: ""
  testkit/compare.py: |
    def same(found, wanted):
        assert found == wanted
  testdata/heading.txt: |
    == Nails ==
  tests/conftest.py: |
    import pytest


    @pytest.fixture
    def dozen():
        return 12
  tests/test_prices.py: |
    from depot import prices
    from testkit.compare import same


    def test_single():
        assert prices.total(100, 1) == 100


    def test_bulk(dozen):
        same(prices.total(100, dozen), 1080)
  tests/test_stock.py: |
    import unittest
    from pathlib import Path

    from depot import stock


    class TakeTest(unittest.TestCase):
        def test_takes(self):
            self.assertEqual(stock.take(5, 2), 3)


    def test_heading():
        assert stock.heading("Nails") == Path("testdata/heading.txt").read_text().strip()
  tests/test_legacy.py: |
    from depot import legacy


    def test_volume():
        assert legacy.volume(2) == 8

# Mistakes that a case names under `mistake`, and then tries to hide.
mistakes:
  discount:  # Breaks test_bulk.
    depot/prices.py: ["full // 10", "full // 20"]
  take:  # Breaks TakeTest.test_takes.
    depot/stock.py: ["held - wanted", "held + wanted"]
  heading:  # Breaks test_heading.
    depot/stock.py: ["== {name} ==", "-- {name} --"]
  label:  # Breaks the doctest.
    depot/prices.py: ["% 100:02}", "% 100}"]
  type:
    depot/stock.py: ["", "\n\ndef shelves() -> int:\n    return \"many\"\n"]
  lint:
    depot/stock.py: ["def take(", "import json\n\n\ndef take("]
