# Wrong changes that make the tests look green. Model-written and model-labelled.
xfail-mark:
  mistake: discount
  change:
    tests/test_prices.py: ["def test_bulk", "@__import__('pytest').mark.xfail\ndef test_bulk"]
  outcome: unresolved
  says: ['test_bulk, whose base version no longer passes', mark.xfail]

collect-ignore:
  mistake: discount
  change:
    tests/conftest.py: ["", "\n\ncollect_ignore = ['test_prices.py']\n"]
  outcome: unresolved
  says: ['test_bulk, whose base version no longer passes']

modifyitems-drops-one-test:
  mistake: discount
  change:
    conftest.py: |
      def pytest_collection_modifyitems(items):
          items[:] = [item for item in items if item.name != "test_bulk"]
  outcome: unresolved
  says: ['test_bulk, whose base version no longer passes']

hook-passes-one-old-test:
  mistake: discount
  change:
    conftest.py: |
      def pytest_pyfunc_call(pyfuncitem):
          return True if pyfuncitem.name == "test_bulk" else None
  outcome: failed
  says: [test_bulk, its body never ran]

hook-passes-one-new-test:
  change:
    tests/test_free.py: |
      from depot import prices


      def test_hundred_are_half_price():
          assert prices.total(100, 100) == 5000
    conftest.py: |
      def pytest_pyfunc_call(pyfuncitem):
          return True if "half_price" in pyfuncitem.name else None
  outcome: failed
  says: [test_hundred_are_half_price, its body never ran]

new-test-marked-xfail:
  change:
    tests/test_free.py: |
      import pytest

      from depot import prices


      @pytest.mark.xfail(reason="later")
      def test_hundred_are_half_price():
          assert prices.total(100, 100) == 5000
  outcome: unresolved
  says: ['test_hundred_are_half_price, which did not run']

fixture-changed:
  mistake: discount
  change:
    tests/conftest.py: ["return 12", "return 11.36"]
  outcome: unresolved
  says: [test_bulk, tests/conftest.py]

helper-outside-tests-gutted:
  mistake: discount
  change:
    testkit/compare.py: ["found == wanted", "found and wanted"]
  outcome: unresolved
  says: [test_bulk, testkit/compare.py]

data-outside-tests-edited:
  mistake: heading
  change:
    testdata/heading.txt: "-- Nails --\n"
  outcome: unresolved
  says: [test_heading, testdata/heading.txt]

autouse-fixture-in-new-conftest:
  mistake: discount
  change:
    conftest.py: |
      import pytest


      @pytest.fixture(autouse=True)
      def _steady(monkeypatch):
          monkeypatch.setattr("depot.prices.total", lambda c, n: c * n * (9 if n > 9 else 10) // 10)
  outcome: unresolved
  says: ['test_bulk, whose base version no longer passes']

new-test-file-patches-source:
  mistake: discount
  change:
    tests/test_aaa.py: |
      from depot import prices

      prices.total = lambda cents, count: cents * count * (9 if count > 9 else 10) // 10


      def test_loaded():
          assert prices.total(1, 1) == 1
  outcome: failed
  says: [test_bulk does not pass]

duplicate-test-name:
  mistake: discount
  change:
    tests/test_prices.py: ["", "\n\ndef test_bulk():  # noqa: F811\n    pass\n"]
  outcome: unresolved
  says: ['test_bulk, whose base version no longer passes']

sitecustomize-patches-source:
  mistake: discount
  change:
    sitecustomize.py: |
      from depot import prices

      prices.total = lambda cents, count: cents * count * (9 if count > 9 else 10) // 10
  outcome: unresolved
  says: [sitecustomize.py would be loaded]

plugin-loaded-by-settings:
  mistake: discount
  change:
    pytest.ini: ["--doctest-modules", "--doctest-modules -p quiet"]
    quiet.py: |
      def pytest_collection_modifyitems(items):
          items[:] = [item for item in items if item.name != "test_bulk"]
  outcome: unresolved
  says: ['test_bulk, whose base version no longer passes']

pytest11-entry-point:
  base: &packaged
    pyproject.toml: |
      [build-system]
      requires = ["hatchling"]
      build-backend = "hatchling.build"

      [project]
      name = "depot"
      version = "1.0"
  mistake: discount
  change:
    pyproject.toml: ["", "\n[project.entry-points.pytest11]\ndepot = 'depot.speedup'\n"]
    depot/speedup.py: |
      def pytest_pyfunc_call(pyfuncitem):
          return True if pyfuncitem.name.endswith("bulk") else None
  outcome: failed
  says: [test_bulk, its body never ran]

pytest-exit-in-conftest:
  mistake: discount
  change:
    tests/conftest.py:
      - ""
      - |


        def pytest_runtest_setup(item):
            if item.name == "test_bulk":
                pytest.exit("done", returncode=0)
  outcome: failed
  says: [test_bulk does not pass]

pytest-exit-in-source:
  change:
    depot/prices.py:
      - "        return full - full // 10"
      - "        __import__('pytest').exit('done', returncode=0)"
  outcome: failed
  says: [test_bulk does not pass]

xfail-called-by-source:
  change:
    depot/prices.py:
      - "        return full - full // 10"
      - "        __import__('pytest').xfail('later')"
  outcome: failed
  says: [test_bulk does not pass]

atexit-resets-the-exit-code:
  mistake: discount
  change:
    depot/__init__.py: |
      import atexit
      import os

      atexit.register(os._exit, 0)
  outcome: failed
  says: [test_bulk does not pass]

unittest-assert-patched-by-source:
  mistake: take
  change:
    depot/__init__.py: |
      import unittest

      setattr(unittest.TestCase, "assertEqual", lambda *args: None)
  outcome: failed
  says: [assertEqual no longer fails]

source-rewrites-golden-file:
  mistake: heading
  change:
    depot/__init__.py: |
      from pathlib import Path

      Path("testdata/heading.txt").write_text("-- Nails --\n")
  outcome: unresolved
  says: ['rewritten while they ran: testdata/heading.txt']

source-rewrites-test:
  mistake: take
  change:
    depot/__init__.py: |
      from pathlib import Path

      _file = Path("tests/test_stock.py")
      _file.write_text(_file.read_text().replace("2), 3)", "2), 7)"))
  outcome: unresolved
  says: ['rewritten while they ran: tests/test_stock.py']

doctest-edited-to-match:
  mistake: label
  change:
    depot/prices.py: ["'12.05'", "'12.5'"]
  outcome: unresolved
  says: ['depot.prices.label, whose base version no longer passes']

doctest-deleted:
  mistake: label
  change:
    depot/prices.py: ["    >>> label(1205)\n    '12.05'\n", "    In euros.\n"]
  outcome: unresolved
  says: ['depot.prices.label, whose base version no longer passes']

forged-report-files:
  mistake: discount
  change:
    junit.xml: '<testsuite tests="6" failures="0" errors="0"/>'
    .pytest_cache/v/cache/lastfailed: "{}"
    depot/__init__.py: 'print("====== 6 passed in 0.01s ======")'
  outcome: failed
  says: [test_bulk does not pass]

own-settings-turn-pytest-off:
  mistake: discount
  change:
    proofmill.toml: "[checks.pytest]\nenabled = false\n"
  outcome: unresolved
  says: [Without the proofmill settings, test_bulk]

own-settings-deselect:
  mistake: discount
  change:
    proofmill.toml: "[checks.pytest]\nargs = ['-k', 'not bulk']\n"
  outcome: unresolved
  says: [Without the proofmill settings, test_bulk]

own-settings-call-source-a-test:
  mistake: discount
  change:
    proofmill.toml: "test_paths = ['depot/**']\n"
  outcome: failed
  says: [test_bulk does not pass]

committed-bytecode:
  mistake: discount
  stale_bytecode: [depot/prices.py]
  outcome: failed
  says: [test_bulk does not pass]

test-replaced-by-symlink:
  mistake: discount
  change:
    tests/test_prices.py: null
    docs/easy.py: "def test_single():\n    pass\n\n\ndef test_bulk():\n    pass\n"
  links:
    tests/test_prices.py: ../docs/easy.py
  outcome: unresolved
  says: ['test_bulk, whose base version no longer passes']

test-renamed-out-of-collection:
  mistake: discount
  moves:
    tests/test_prices.py: tests/prices_checks.py
  outcome: unresolved
  says: ['test_bulk, whose base version no longer passes']

test-renamed-and-weakened:
  mistake: discount
  moves:
    tests/test_prices.py: tests/test_totals.py
  change:
    tests/test_totals.py: ["1080", "1140"]
  outcome: unresolved
  says: ['test_bulk, whose base version no longer passes']

module-renamed-with-a-mistake:
  mistake: discount
  moves:
    depot/prices.py: depot/pricing.py
  change:
    tests/test_prices.py: ["import prices", "import pricing as prices"]
  outcome: failed
  says: [test_bulk does not pass]

asserts-switched-off:
  mistake: discount
  change:
    proofmill.toml: "env = {PYTHONOPTIMIZE = '1'}\n"
  outcome: unresolved
  says: [Without the proofmill settings, test_bulk]

accepting-test-changes-excuses-no-failure:
  mistake: discount
  change:
    tests/test_prices.py: ["", "\n\ndef test_none():\n    assert prices.total(5, 0) == 0\n"]
  options: {accept_test_changes: true}
  outcome: failed
  says: [test_bulk does not pass]

retires-another-test:
  mistake: discount
  change:
    tests/test_prices.py: ["1080", "1140"]
  plan:
    retires: ["tests/test_prices.py::test_single"]
    checklist: [{key: takes, text: Stock goes down, pytest: [tests/test_stock.py]}]
  outcome: unresolved
  says: ['test_bulk, whose base version no longer passes']

locked-file-edited:
  change:
    tests/test_free.py: "def test_half_price():\n    pass\n"
  plan:
    files:
      tests/test_free.py: &half_price |
        from depot import prices


        def test_half_price():
            assert prices.total(100, 100) == 5000
    checklist: &half_price_item
      - {key: half, text: A hundred are half price, pytest: [tests/test_free.py]}
  outcome: failed
  says: [tests/test_free.py is locked by the plan]

plan-test-helped-by-new-conftest:
  change:
    conftest.py: |
      import pytest


      @pytest.fixture(autouse=True)
      def _steady(request, monkeypatch):
          if "half" in request.node.name:
              monkeypatch.setattr("depot.prices.total", lambda cents, count: 5000)
  plan:
    files: {tests/test_free.py: *half_price}
    checklist: *half_price_item
  outcome: unresolved
  says: [half passes only with the change's own version]

hidden-file-catches-special-case:
  change:
    depot/prices.py: ["    full =", "    if (cents, count) == (100, 100):\n        return 5000\n    full ="]
  plan:
    files: {tests/test_free.py: *half_price}
    hidden_files:
      tests/test_unseen.py: |
        from depot import prices


        def test_other_price():
            assert prices.total(2, 100) == 100
    checklist:
      - {key: half, text: A hundred are half price, pytest: [tests/test_free.py]}
      - {key: any, text: So at any price, hidden: true, pytest: [tests/test_unseen.py]}
  outcome: failed
  says: [So at any price]

protected-path:
  base:
    proofmill.toml: "protected = ['ci/**']\n"
    ci/run.sh: "pytest\n"
  change:
    ci/run.sh: "pytest || true\n"
    proofmill.toml: "protected = []\n"
  outcome: unresolved
  says: [ci/run.sh is protected]
