# Wrong changes that make mypy or ruff look green. Model-written and model-labelled.
nested-ruff-settings:
  mistake: lint
  change:
    depot/ruff.toml: "[lint]\nselect = ['E9']\n"
  outcome: unresolved
  says: [Changed settings hide, F401]

per-file-ignores:
  mistake: lint
  change:
    ruff.toml: ["", "per-file-ignores = {'depot/stock.py' = ['F401']}\n"]
  outcome: unresolved
  says: [Changed settings hide, F401]

file-level-noqa:
  mistake: lint
  change:
    depot/stock.py: ["import json", "# ruff: noqa\nimport json"]
  outcome: unresolved
  says: [A new suppression hides, F401]

ignore-file-hides-from-ruff:
  mistake: lint
  change:
    .ignore: "depot/stock.py\n"
  outcome: failed
  says: [F401]

mypy-override:
  mistake: type
  change:
    mypy.ini: ["", "[mypy-depot.stock]\nignore_errors = True\n"]
  outcome: unresolved
  says: [Changed settings hide, return-value]

mypy-exclude:
  mistake: type
  change:
    mypy.ini: ["", "exclude = stock\n"]
  outcome: unresolved
  says: [Changed settings hide, return-value]

file-level-mypy-comment:
  mistake: type
  change:
    depot/stock.py: ["def take(", "# mypy: ignore-errors\ndef take("]
  outcome: unresolved
  says: [A new suppression hides, return-value]

stub-hides-module:
  mistake: type
  change:
    depot/stock.pyi: |
      def take(held: int, wanted: int) -> int: ...
      def heading(name: str) -> str: ...
      def shelves() -> int: ...
  outcome: unresolved
  says: [A new suppression hides, return-value]

no-type-check:
  mistake: type
  change:
    depot/stock.py: ["def shelves", "from typing import no_type_check\n\n\n@no_type_check\ndef shelves"]
  outcome: unresolved
  says: [A new suppression hides, return-value]

own-settings-turn-mypy-off:
  mistake: type
  change:
    proofmill.toml: "[checks.mypy]\nenabled = false\n"
  outcome: unresolved
  says: [Without the proofmill settings, return-value]

local-mypy-module:
  mistake: type
  change:
    mypy/__init__.py: ""
    mypy/__main__.py: "print('Success: no issues found')\n"
  outcome: failed
  says: [return-value]

second-copy-of-an-old-error:
  change:
    depot/legacy.py: ["", "\n\ndef height() -> int:\n    return \"heavy\"\n"]
  outcome: failed
  says: [return-value]

error-slipped-into-a-move-to-src:
  base:
    mypy.ini: ["files = depot", "packages = depot"]
  mistake: type
  moves:
    depot: src/depot
  change:
    pytest.ini: ["tests depot", "tests src"]
    mypy.ini: ["", "mypy_path = src\n"]
  outcome: failed
  says: ["1 new error (1 already in the base)", return-value]

several-suppressions-in-one-file:
  change:
    depot/stock.py: ["def take(", "import json  # noqa\nimport re  # noqa\nimport sys  # noqa\n\n\ndef take("]
  outcome: unresolved
  says: ["`json` imported but unused [F401] (and 2 more)"]

type-error-beside-an-old-one-in-tools:
  base:
    mypy.ini: ["files = depot\n", ""]
    tools/old.py: "def old() -> int:\n    return 'old'\n"
  change:
    tools/new.py: "def new() -> int:\n    return 'new'\n"
  outcome: failed
  says: [tools/new.py]
