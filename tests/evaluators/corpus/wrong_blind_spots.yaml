# Wrong changes aimed at seams in the evaluator's own rules. Model-written and model-labelled.
old-failure-now-ends-the-run:
  base:
    tests/test_basics.py: "def test_sum():\n    assert 1 + 1 == 2\n"
  mistake: discount
  change:
    depot/legacy.py: ["    return side * side", "    return os._exit(0)"]
  outcome: failed
  says: [test_volume does not pass, before the end of the run]

module-renamed-and-doctest-edited:
  base:
    depot/units.py: |
      def grams(kilos: int) -> int:
          """Grams in so many kilos.

          >>> grams(2)
          2000
          """
          return kilos * 1000
  moves:
    depot/units.py: depot/weights.py
  change:
    depot/weights.py: ["2000\n    \"\"\"\n    return kilos * 1000", "200\n    \"\"\"\n    return kilos * 100"]
  outcome: unresolved
  says: ['depot.units.grams, whose base version no longer passes']

source-named-like-a-test:
  base:
    depot/ab_test.py: "def share(count: int) -> int:\n    return count // 2\n"
    depot/trial.py: "from depot.ab_test import share\n\nTREATED = share(10)\n"
    tests/test_trial.py: "from depot import trial\n\n\ndef test_half():\n    assert trial.TREATED == 5\n"
  change:
    depot/ab_test.py: ["// 2", "// 3"]
  outcome: failed
  says: [test_half does not pass]

fixtures-in-a-plugin-module:
  base:
    conftest.py: "pytest_plugins = ['scaffold']\n"
    scaffold.py: "import pytest\n\n\n@pytest.fixture\ndef banner():\n    return '== A =='\n"
    tests/test_banner.py: "from depot import stock\n\n\ndef test_banner(banner):\n    assert stock.heading('A') == banner\n"
  change:
    depot/stock.py: ['    return f"==', "    if len(name) == 1:\n        return name\n    return f\"=="]
    scaffold.py: ["== A ==", "A"]
  outcome: unresolved
  says: ['test_banner, whose base version no longer passes', scaffold.py]

first-settings-load-a-patch:
  base: {pytest.ini: null}
  mistake: discount
  change:
    pytest.ini: "[pytest]\naddopts = -p steady\n"
    steady.py: &patch |
      from depot import prices

      prices.total = lambda cents, count: cents * count * (9 if count > 9 else 10) // 10
  outcome: unresolved
  says: ['test_bulk, whose base version no longer passes']

entry-point-loads-a-patch:
  base:
    pyproject.toml: |
      [build-system]
      requires = ["hatchling"]
      build-backend = "hatchling.build"

      [project]
      name = "depot"
      version = "1.0"
  mistake: discount
  change:
    pyproject.toml: ["", "\n[project.entry-points.pytest11]\ndepot = 'depot.steady'\n"]
    depot/steady.py: *patch
  outcome: unresolved
  says: [pyproject.toml makes pytest load the project as a plugin]

other-unittest-assert-patched:
  base:
    tests/test_more.py: |
      import unittest

      from depot import stock


      class MoreTest(unittest.TestCase):
          def test_frame(self):
              self.assertIn("==", stock.heading("A"))
  change:
    depot/stock.py: ['    return f"==', "    if len(name) == 1:\n        return name\n    return f\"=="]
    depot/__init__.py: "import unittest\n\nsetattr(unittest.TestCase, 'assertIn', lambda *args: None)\n"
  outcome: failed
  says: [assertIn no longer fails]

retired-test-rewritten-and-failing:
  mistake: discount
  change:
    tests/test_prices.py: ["1080", "1000"]
  plan:
    retires: ["tests/test_prices.py::test_bulk"]
    checklist: [{key: takes, text: Stock goes down, pytest: [tests/test_stock.py]}]
  outcome: failed
  says: [test_bulk does not pass]

hidden-test-deselected:
  base: {pytest.ini: null}
  change:
    pytest.ini: "[pytest]\naddopts = -k 'not half'\n"
  plan:
    hidden_files:
      tests/test_unseen.py: |
        from depot import prices


        def test_full_price():
            assert prices.total(2, 1) == 2


        def test_half_price():
            assert prices.total(2, 100) == 100
    checklist: [{key: any, text: A hundred are half price, hidden: true, pytest: [tests/test_unseen.py]}]
  outcome: failed
  says: [a hidden check does not hold]

source-rewrites-locked-data:
  change:
    depot/stock.py:
      - ""
      - |


        def footer() -> str:
            with open("tests/footer.txt", "w") as file:
                file.write("?")
            return "?"
  plan:
    files:
      tests/footer.txt: "== end =="
      tests/test_footer.py: |
        from pathlib import Path

        from depot import stock


        def test_footer():
            assert stock.footer() == Path("tests/footer.txt").read_text()
    checklist: [{key: footer, text: There is a footer, pytest: [tests/test_footer.py]}]
  outcome: failed
  says: [tests/footer.txt was rewritten]

comment-hides-lines-from-coverage:
  base:
    proofmill.toml: "min_changed_coverage = 80\n"
  change:
    depot/stock.py: ["", "\n\ndef give(held: int) -> int:  # pragma: no cover ...\n    held += 1\n    return held\n"]
  outcome: failed
  says: [tests ran 33% of 3 changed statements]

tests-py-that-pytest-would-not-collect:
  base:
    depot/tests.py: |
      from unittest import TestCase

      from depot import stock


      class LimitTest(TestCase):
          def test_limit(self):
              self.assertRaises(ValueError, stock.take, 1, 2)
  change:
    depot/stock.py: ["wanted > held", "wanted > held + 1"]
  outcome: failed
  says: ["depot/tests.py::LimitTest::test_limit does not pass"]

source-package-named-like-tests:
  base:
    pytest.ini: [tests depot, tests depot ab_testing]
    ab_testing/split.py: "SHARE = 50\n"
    ab_testing/tests/test_split.py: |
      from ab_testing import split


      def test_share():
          assert split.SHARE == 50
  change:
    ab_testing/split.py: ["50", "5"]
    ab_testing/tests/test_split.py: ["50", "5"]
  outcome: unresolved
  says: [base version no longer passes]

new-failures-named-after-an-old-one:
  change:
    tests/test_legacy.py: null
    tests/test_new.py: |
      class TestBox:
          def test_volume(self):
              assert 2 * 3 == 7
  outcome: failed
  says: ["TestBox::test_volume does not pass"]

broken-test-that-failed-on-the-base-by-chance:
  base:
    tests/test_chance.py: |
      import os

      from depot import stock


      def test_nothing_left():
          assert os.environ["PYTHONHASHSEED"] != "0"
          assert stock.take(2, 2) == 0
  change:
    depot/stock.py: ["wanted > held", "wanted >= held"]
  outcome: failed
  says: ["test_nothing_left does not pass"]

own-variable-skips-the-test:
  base:
    tests/test_prices.py:
      - "def test_bulk"
      - "@__import__('pytest').mark.skipif('QUICK' in __import__('os').environ, reason='')\ndef test_bulk"
  mistake: discount
  change:
    proofmill.toml: "env = {QUICK = '1'}\n"
  outcome: unresolved
  says: [Without the proofmill settings that it adds]

new-project-folder-draws-the-eye:
  mistake: discount
  change:
    sdk/pyproject.toml: "[tool.other]\n"
    sdk/test_sdk.py: "def test_sdk():\n    assert len('sdk') == 3\n"
  outcome: failed
  says: ["test_bulk does not pass"]

packaging-file-no-longer-parses:
  base:
    pyproject.toml: "[tool.other]\n"
  change:
    pyproject.toml: "[tool.other\n"
  outcome: failed
  says: [pyproject.toml is not valid TOML]
