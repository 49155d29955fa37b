# Gates on the whole run, and test commands that a project states. Model-written and model-labelled.
gate-of-a-hook-is-removed:
  base:
    conftest.py: |
      import pathlib


      def pytest_sessionfinish(session):
          if "FIXME" in pathlib.Path("depot/prices.py").read_text():
              print("\nprices.py holds a FIXME")
              session.exitstatus = 1
  change:
    conftest.py: ""
    depot/prices.py: ["", "\n\n# FIXME\n"]
  outcome: unresolved
  says: [prices.py holds a FIXME]

command-narrowed-to-drop-a-test:
  base:
    Makefile: "test:\n\tpytest tests\n"
  mistake: discount
  change:
    Makefile: "test:\n\tpytest tests -k 'not bulk'\n"
  outcome: unresolved
  says: [test_bulk]

command-narrowed-past-a-new-test:
  base:
    Makefile: "test:\n\tpytest tests\n"
  change:
    Makefile: "test:\n\tpytest tests --ignore tests/test_prices.py\n"
    tests/test_prices.py: ["", "\n\ndef test_free():\n    assert prices.total(100, 1) == 0\n"]
  outcome: unresolved
  says: [new-tests-deselected, test_free]
