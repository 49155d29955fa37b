"""Read HumanEval-style problems: a function to complete, and a `check` that tests it."""

from collections.abc import Sequence

from proofmill.tasks.benchmark.jsonl import JsonRow
from proofmill.tasks.benchmark.model import BenchTask, CheckFunction, TaskFile, TreeEdit

_FILE = "solution.py"
_SPEC = """\
Complete the function `{function}` in `{file}`, so that it does what its docstring says.

```python
{prompt}
```
"""


def read_problems(rows: Sequence[JsonRow]) -> list[BenchTask]:
    """Return a task for each row."""
    return [_read_problem(row) for row in rows]


def _read_problem(row: JsonRow) -> BenchTask:
    prompt = row.text("prompt")
    function = row.text("entry_point")
    if not function.isidentifier():
        raise row.error("`entry_point` is not the name of a function. Correct it.")
    solution = prompt + row.text("canonical_solution")
    return BenchTask(
        name=row.identifier("task_id"),
        title=f"Complete {function}",
        kind="function",
        spec=_SPEC.format(function=function, file=_FILE, prompt=prompt.strip("\n")),
        start={_FILE: TaskFile(prompt.encode())},
        grading=CheckFunction(_FILE, function, row.text("test"), preamble=solution),
        solution=TreeEdit({_FILE: TaskFile(solution.encode())}),
    )
