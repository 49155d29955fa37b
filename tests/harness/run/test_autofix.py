"""ruff's safe fixes go on the generator's own lines, and on no others."""

import json
import re
import subprocess
import sys

import pytest

from proofmill.harness.run.autofix import FixableFile
from support.repos import git, make_repo
from support.runs import holds, plan_of, put, run_plan, task

RULES = "F,I,UP,W,E711"


def autofixed(marked, rules=RULES):
    """Return the fixed text. Lines that start with + are the generator's."""
    lines = re.findall(r".*\n|.+", marked)
    own = {number for number, line in enumerate(lines, 1) if line.lstrip("\ufeff")[0] == "+"}
    file = FixableFile.parse("".join(line.replace("+", "", 1) for line in lines).encode(), own)
    argv = [sys.executable, "-m", "ruff", "check", "--isolated", f"--select={rules}", "--no-cache"]
    argv += ["--output-format=json", "--target-version=py311", "--stdin-filename=a.py"]
    while True:
        rows = json.loads(subprocess.run(argv, input=file.data, capture_output=True).stdout)
        if (fixed := file.with_fixes(rows)).data == file.data:
            return file.data.decode()
        file = fixed


CASES = {
    "own unused import, beside an old one": ("import os\n+import re\n", "import os\n"),
    "sorted into an old block": (
        "import os\nimport sys\n+import re\n\nprint(os, re, sys)\n",
        "import os\nimport re\nimport sys\n\nprint(os, re, sys)\n",
    ),
    "an old block that was out of order": (
        "import sys\nimport os\n+import re\n\nprint(os, re, sys)\n",
        "import sys\nimport os\nimport re\n\nprint(os, re, sys)\n",
    ),
    "it would be merged into an old line": (
        "from os import sep\n+from os import name\n\nprint(name, sep)\n",
        "from os import sep\nfrom os import name\n\nprint(name, sep)\n",
    ),
    "an unsafe fix": ("+print(id == None)\n", "print(id == None)\n"),
    "several on a line, after wide characters": (
        '+print("é😀", f"a", f"b")  \nprint(f"old")  \n',
        'print("é😀", "a", "b")\nprint(f"old")  \n',
    ),
    "a byte order mark and CRLF": (
        '\ufeff+print(f"a")\r\nprint(f"b")\r\n',
        '\ufeffprint("a")\r\nprint(f"b")\r\n',
    ),
    "a form feed, and no last line end": ('# \f.\n+print(f"a")', '# \f.\nprint("a")\n'),
    "a block is never left empty": (
        "def f():\n+    import os\n+    import re\n",
        "def f():\n    pass\n",
    ),
    "one fix leads to another": (
        "+from typing import List\n+\n+a: List[int] = []\n",
        "\na: list[int] = []\n",
    ),
}


@pytest.mark.parametrize(("marked", "expected"), CASES.values(), ids=CASES)
def test_only_new_lines_are_fixed(marked, expected):
    assert autofixed(marked) == expected


@pytest.mark.parametrize("data", [b"# \xe9\n", b"a = 1\rb = 2\r"])
def test_a_file_whose_line_numbers_are_ambiguous_is_not_fixed(data):
    assert FixableFile.parse(data, {1, 2}) is None


def test_a_run_spends_no_iteration_on_safe_fixes(tmp_path):
    old = "import os\n\n" + "".join(f"VALUE_{n} = {n}\n" for n in range(9))
    settings = "checks.pytest.enabled = false\nchecks.mypy.enabled = false\n"
    base = {"old.py": old, "proofmill.toml": settings, "ruff.toml": 'lint.select = ["F"]\n'}
    repo = make_repo(tmp_path / "repo", base)
    agent = [
        "mv old.py moved.py; echo 'print(f\"own\")' >> moved.py",
        put("new.py", "import re\nA = 1  \n"),
        "chmod +x new.py",
        put("ruff.toml", 'lint.select = ["F", "W"]\n'),
    ]
    plan = plan_of(task("a", holds("new", "test -x new.py")), files={"locked.py": "import os\n"})

    ran = run_plan(repo, plan, "; ".join(agent))

    def kept(path):
        return git(repo, "show", f"{ran['branch']}:{path}")

    assert ran.ending == (0, "passed", "done", 1)
    assert kept("moved.py") == f'{old}print("own")'
    assert git(repo, "cat-file", "-s", f"{ran['branch']}:new.py") == str(len("A = 1  \n"))
    assert kept("locked.py") == "import os"
    assert "Applied ruff's safe fixes (F401, F541) in moved.py, new.py." in ran.said


def test_what_the_generator_may_not_change_is_left_as_it_made_it(tmp_path):
    settings = 'protected = ["in/guarded.py"]\n'
    settings += "checks.pytest.enabled = false\nchecks.mypy.enabled = false\n"
    repo = make_repo(tmp_path / "repo", {"proofmill.toml": settings})
    plan = plan_of(task("a", scope=["in/**"]), files={"in/locked.py": ""})
    untouched = ["out.py", "in/locked.py", "in/guarded.py"]
    agent = [put(path, "import os\n") for path in (*untouched, "in/free.py")]
    # Two fixes that are each safe, and together would leave the block empty.
    agent += [put("in/block.py", "def f():\n    import os\n\n    # Why.\n    import re\n")]

    ran = run_plan(repo, plan, "; ".join(agent), "--max-iterations", 1)

    kept = [git(repo, "show", f"{ran['branch']}:{path}") for path in (*untouched, "in/free.py")]
    assert kept == ["import os"] * 3 + [""]
    block = git(repo, "show", f"{ran['branch']}:in/block.py")
    assert "import" not in block
    compile(block, "block.py", "exec")
