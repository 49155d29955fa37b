"""HumanEval-style problems: a function to complete, and a `check` that tries it."""

from collections.abc import Sequence

from proofmill.tasks.benchmark.jsonl import JsonRow
from proofmill.tasks.benchmark.model import BenchTask, CheckFunction, TaskFile, TreeEdit

FILE = "solution.py"
_SPEC = """\
Complete the function `{function}` in `{file}`, so that it does what its docstring says.

```python
{prompt}
```
"""


def read_problems(rows: Sequence[JsonRow]) -> list[BenchTask]:
    return [_problem(row) for row in rows]


def _problem(row: JsonRow) -> BenchTask:
    prompt, function = row.text("prompt"), row.text("entry_point")
    if not function.isidentifier():
        raise row.refusal("`entry_point` is not the name of a function. Correct it.")
    number = row.fields.get("task_id")
    solution = prompt + row.text("canonical_solution")
    return BenchTask(
        name=str(number) if isinstance(number, int) else row.text("task_id"),
        title=f"Complete {function}",
        kind="function",
        spec=_SPEC.format(function=function, file=FILE, prompt=prompt.strip("\n")),
        start={FILE: TaskFile(prompt.encode())},
        grading=CheckFunction(FILE, function, row.text("test"), preamble=solution),
        solution=TreeEdit({FILE: TaskFile(solution.encode())}),
    )
