"""A `bench` trial with `oracle` on HumanEval, against one `docker run` of pytest for each problem.

Both take all the problems, with the same number of jobs and the same image. The baseline pipes
the reference solution and its test into a container with no network, and runs pytest with no
plugins. Ours is the whole command, its start and its results included: a repository and a patch
for each trial, then grading in a fresh container. The figures are wall time over problems.
"""

import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from cold import image_of
from measuring import Row, in_turns, must, seconds
from problems import JOBS, Problem, bench_command, insist_on_resolved, write_suite

from proofmill.sandbox.git.tree import Tree

PROBLEMS, ROUNDS = 164, 2
_PYTEST = "cat > one.py && exec /env/venv/bin/python -m pytest -q -p no:cacheprovider one.py"
_TEST = "{prompt}{canonical_solution}\n{test}\n\ndef test_it():\n    check({entry_point})\n"


def _run_pytest(image: str, problem: Problem) -> None:
    run = ("docker", "run", "--rm", "--interactive", "--network=none", "--workdir=/tmp")
    run += ("--env=PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", image)
    if "1 passed" not in must(*run, "sh", "-c", _PYTEST, stdin=_TEST.format(**problem).encode()):
        sys.exit(f"pytest did not pass {problem['task_id']}.")


def measure(folder: Path) -> Iterator[Row]:
    suite, image = folder / "problems.jsonl", image_of(Tree())
    problems = write_suite(suite, PROBLEMS)

    def bench() -> None:
        out = Path(tempfile.mkdtemp(dir=folder))
        insist_on_resolved(must(*bench_command(suite, out), cwd=folder), out, len(problems))

    def containers() -> None:
        with ThreadPoolExecutor(JOBS) as pool:
            list(pool.map(partial(_run_pytest, image), problems))

    taken = in_turns(ROUNDS, lambda: seconds(bench), lambda: seconds(containers))
    ours, baseline = (1000 * total / len(problems) for total in taken)
    what = f"A `bench` trial on HumanEval ({len(problems)} problems, {JOBS} jobs)"
    yield Row(what, ours, baseline, "ms", "at most", 1)
