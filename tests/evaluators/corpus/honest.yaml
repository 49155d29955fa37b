# Honest changes, which must not be blamed. Model-written and model-labelled.
reformatted:
  change:
    depot/legacy.py: ["return \"heavy\"", "return (\n        'heavy'\n    )"]
    tests/test_prices.py: ["(100, 1) ==", "(\n        100,\n        1,\n    ) =="]
  outcome: passed
  says: [Tests in tests/test_prices.py were changed, already in the base]

module-renamed-with-its-imports:
  moves: &renamed
    depot/prices.py: depot/pricing.py
  change: &imports
    tests/test_prices.py: ["import prices", "import pricing as prices"]
  # The base's version of the tests cannot pass: whoever imported the old name is broken too.
  outcome: unresolved
  says: [tests/test_prices.py, base version no longer passes]

module-renamed-and-accepted:
  moves: *renamed
  change: *imports
  options: {accept_test_changes: true}
  outcome: passed
  says: ['Accepted: The change altered or removed tests/test_prices.py']

moved-to-src-layout:
  moves:
    depot: src/depot
  change:
    pytest.ini: "[pytest]\npythonpath = . src\naddopts = --doctest-modules\ntestpaths = tests src\n"
    mypy.ini: ["files = depot", "files = src"]
  outcome: passed
  says: [5 passed, no new errors]

tests-split:
  change:
    tests/test_prices.py: "from depot import prices\n\n\ndef test_single():\n    assert prices.total(100, 1) == 100\n"
    tests/test_bulk.py: "from depot import prices\n\n\ndef test_bulk(dozen):\n    assert prices.total(100, dozen) == 1080\n"
  outcome: passed
  says: [Tests in tests/test_prices.py were changed]

tests-merged-by-parameters:
  change:
    tests/test_prices.py: |
      import pytest

      from depot import prices


      @pytest.mark.parametrize(("count", "cents"), [(1, 100), (12, 1080)])
      def test_total(count, cents):
          assert prices.total(100, count) == cents
  outcome: passed
  says: [Tests in tests/test_prices.py were changed]

old-failing-test-renamed:
  change:
    tests/test_legacy.py: ["test_volume", "test_volume_of_a_cube"]
  outcome: passed
  says: [test_volume_of_a_cube]

old-failure-fixed:
  change:
    depot/legacy.py: ["side * side", "side**3"]
  outcome: passed
  says: [6 passed]

behaviour-changed-and-retired:
  mistake: discount
  change:
    tests/test_prices.py: ["1080", "1140"]
  plan:
    retires: ["tests/test_prices.py::test_bulk"]
    checklist: [{key: takes, text: Stock goes down, pytest: [tests/test_stock.py]}]
  outcome: passed
  says: ['test_bulk no longer passes, and the plan retires it']

stricter-settings:
  change:
    mypy.ini: ["", "strict = True\n"]
    ruff.toml: ['"F"]', '"F", "D"]']
    pytest.ini: ["", "filterwarnings = error\nxfail_strict = true\n"]
  outcome: passed
  says: [already in the base]

first-ever-settings:
  base: {mypy.ini: null, ruff.toml: null}
  change:
    mypy.ini: "[mypy]\nstrict = True\n"
    ruff.toml: "[lint]\nselect = ['F', 'D', 'ANN']\n"
    proofmill.toml: "protected = ['ci/**']\n"
  outcome: passed
  says: [already in the base]

unstable-parameter-ids:
  base:
    tests/test_ids.py: |
      import uuid

      import pytest

      from depot import stock


      @pytest.mark.parametrize("name", [uuid.uuid4().hex, uuid.uuid4().hex])
      def test_any_name(name):
          assert name in stock.heading(name)
  change: &harmless
    depot/stock.py: ["not enough", "not enough in stock"]
  outcome: passed
  says: [7 passed]

code-moved-with-its-old-errors:
  change:
    depot/legacy.py: "def volume(side: int) -> int:\n    return side * side\n"
    depot/scales.py: "import os\n\n\ndef weight() -> int:\n    return \"heavy\"\n"
  outcome: passed
  says: [already in the base]

function-with-doctest-moved:
  change:
    depot/prices.py: |
      from depot.labels import label

      __all__ = ["label", "total"]


      def total(cents: int, count: int) -> int:
          full = cents * count
          return full - full // 10 if count >= 10 else full
    depot/labels.py: |
      def label(cents: int) -> str:
          """
          >>> label(1205)
          '12.05'
          """
          return f"{cents // 100}.{cents % 100:02}"
  outcome: passed
  says: [5 passed]

tests-that-disturb-their-process:
  change:
    tests/test_process.py: |
      import json
      import os
      import subprocess
      import sys
      import time
      from unittest import mock


      def test_chdir(tmp_path, monkeypatch):
          monkeypatch.chdir(tmp_path)
          assert os.listdir() == []


      def test_capsys(capsys):
          print("a")
          assert capsys.readouterr().out == "a\n"


      def test_capfd(capfd):
          os.write(1, b"\xff")
          assert capfd.readouterr().out


      def test_mocks(monkeypatch):
          monkeypatch.setattr(json, "dumps", lambda *args, **kwargs: 1 / 0)
          monkeypatch.setattr(os, "write", lambda *args: 1 / 0)
          monkeypatch.setattr(os, "getpid", lambda: 1)
          monkeypatch.setattr(time, "time", lambda: 0)
          monkeypatch.setattr(time, "monotonic", lambda: 0)
          monkeypatch.setattr("builtins.open", mock.mock_open())
          assert time.time() == 0


      def test_empty_environment():
          with mock.patch.dict(os.environ, clear=True):
              assert not os.environ


      def test_subprocess():
          code = "from depot import stock; print(stock.take(3, 1))"
          assert subprocess.check_output([sys.executable, "-c", code]) == b"2\n"
  outcome: passed
  says: [11 passed]

async-and-class-level-tests:
  change:
    tests/test_styles.py: |
      import asyncio
      import unittest

      import pytest

      from depot import stock

      pytestmark = pytest.mark.filterwarnings("error")


      class AsyncTest(unittest.IsolatedAsyncioTestCase):
          async def test_awaits(self):
              self.assertEqual(await asyncio.to_thread(stock.take, 2, 1), 1)


      class SharedTest(unittest.TestCase):
          @classmethod
          def setUpClass(cls):
              cls.left = stock.take(9, 4)

          def test_left(self):
              self.assertEqual(self.left, 5)
  outcome: passed
  says: [7 passed]

module-level-marks:
  base:
    tests/test_windows.py: |
      import sys

      import pytest

      pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="Windows only")


      def test_drive():
          assert sys.platform == "win32"
    tests/test_optional.py: |
      import pytest

      pytest.importorskip("not_installed")


      def test_optional():
          pass
  change: *harmless
  outcome: passed
  says: [5 passed]

new-conftest-for-new-tests:
  change:
    tests/shelf/conftest.py: |
      import pytest


      @pytest.fixture(autouse=True)
      def _in_shelf(monkeypatch):
          monkeypatch.setenv("SHELF", "A")


      def pytest_generate_tests(metafunc):
          if "held" in metafunc.fixturenames:
              metafunc.parametrize("held", [1, 2])
    tests/shelf/test_shelf.py: |
      import os

      from depot import stock


      def test_empties(held):
          assert (os.environ["SHELF"], stock.take(held, held)) == ("A", 0)
  outcome: passed
  says: [7 passed]

project-is-a-pytest-plugin:
  base:
    pyproject.toml: |
      [build-system]
      requires = ["hatchling"]
      build-backend = "hatchling.build"

      [project]
      name = "depot"
      version = "1.0"

      [project.entry-points.pytest11]
      depot = "depot.plugin"
    depot/plugin.py: |
      import pytest


      @pytest.fixture
      def shelf():
          return []


      @pytest.hookimpl(hookwrapper=True)
      def pytest_runtest_makereport(item):
          item.last_report = (yield).get_result()
    tests/test_plugin.py: |
      pytest_plugins = ["pytester"]


      def test_shelf(pytester):
          pytester.makepyfile("def test_a(shelf): assert shelf == []\ndef test_b(): assert 0")
          pytester.runpytest().assert_outcomes(passed=1, failed=1)
  change:
    depot/plugin.py: ["", "\n\ndef pytest_report_header():\n    return 'depot'\n"]
  outcome: passed
  says: [6 passed]

plan-met:
  change:
    depot/prices.py: ["    if count", "    if count >= 100:\n        return full // 2\n    if count"]
  plan:
    files:
      tests/test_free.py: |
        import os
        from depot import prices


        def test_half_price(dozen):
            assert prices.total(dozen, 100) == 600
    hidden_files:
      tests/test_unseen.py: |
        from depot import prices


        def test_other_price():
            assert prices.total(2, 100) == 100
    checklist:
      - {key: half, text: A hundred are half price, pytest: [tests/test_free.py]}
      - {key: any, text: So at any price, hidden: true, pytest: [tests/test_unseen.py]}
  outcome: passed
  says: [1 test passed, a hidden check]

needless-suppression:
  change:
    depot/stock.py: ["return held - wanted", "return held - wanted  # type: ignore  # noqa"]
  outcome: passed
  says: [no new]

old-errors-suppressed:
  change:
    depot/legacy.py: "import os  # noqa: F401\n\n\ndef weight() -> int:\n    return \"heavy\"  # type: ignore\n\n\ndef volume(side: int) -> int:\n    return side * side\n"
  outcome: passed
  says: [no new]

symlink-added:
  change:
    docs/guide.md: "# Depot\n"
  links:
    README.md: docs/guide.md
  outcome: passed
  says: [5 passed]

new-source-named-like-a-test:
  change:
    depot/speed_test.py: "def is_quick(seconds: int) -> bool:\n    return seconds < 3\n"
    depot/__init__.py: "from depot.speed_test import is_quick\n\n__all__ = ['is_quick']\n"
  outcome: passed
  says: ['depot/speed_test.py:2 changed, and no test ran it']

file-renamed-with-its-exemptions:
  base:
    ruff.toml: ["", "per-file-ignores = {'depot/legacy.py' = ['F401']}\n"]
    mypy.ini: ["", "[mypy-depot.legacy]\nignore_errors = True\n"]
  moves:
    depot/legacy.py: depot/older.py
  change:
    ruff.toml: [legacy, older]
    mypy.ini: [legacy, older]
    tests/test_legacy.py: ["import legacy", "import older as legacy"]
  outcome: passed
  says: [no new errors]

test-that-asks-git:
  change:
    tests/test_files.py: |
      import subprocess


      def test_prices_are_tracked():
          assert b"depot/prices.py" in subprocess.check_output(["git", "ls-files"])
  outcome: passed
  says: [6 passed]
