"""Tiny benchmark suites."""

import json

from support.repos import write
from support.runs import TOOLS_DISABLED, command, holds, plan_of, task

LOCKED = "checks/double.sh"


def doubles(key, n, **more):
    return holds(key, f'test "$(sh double.sh {n})" = {2 * n}', **more)


def make_task(folder, files=None, manifest=""):
    """The visible check tries 2 alone, so printing 4 passes it. The grading tries 5 as well."""
    plan = plan_of(
        task("double", holds("two", f"sh {LOCKED}")),
        files={LOCKED: 'test "$(sh double.sh 2)" = 4\n'},
    )
    grading = plan_of(task("grade", doubles("two", 2), doubles("SECRET-five", 5)))
    usual = {
        "task.toml": f'version = 1\ntitle = "Double"\n{manifest}',
        "spec.md": "`double.sh N` prints twice N.\n",
        "plan.yaml": json.dumps(plan),
        "grading.yaml": json.dumps(grading),
        "repo/proofmill.toml": TOOLS_DISABLED,
        "repo/double.sh": "echo 0\n",
        "solution/double.sh": "echo $(($1 * 2)) # SECRET\n",
        "wrong/constant/double.sh": "echo 4\n",
    }
    write(folder, {name: text for name, text in (usual | (files or {})).items() if text})
    return folder


def make_conflict(folder):
    plan = plan_of(
        task("double", doubles("two", 2), holds("odd", 'test "$(sh double.sh 3)" = 7')),
    )
    manifest = 'conflict = true\nconflict_items = ["odd"]\n'
    return make_task(folder, {"plan.yaml": json.dumps(plan)}, manifest)


def problem(number, test=None):
    """A HumanEval-style row, whose function adds `number`."""
    return {
        "task_id": f"Add/{number}",
        "prompt": f'def add(n):\n    """Add {number}."""\n',
        "entry_point": "add",
        "canonical_solution": f"    return n + {number}\n",
        "test": test or f"def check(candidate):\n    assert candidate(1) == {1 + number}\n",
    }


def plus_problem(number):
    """The same problem as EvalPlus writes it."""
    inputs = {"base_input": [[1]], "plus_input": [[2], [-3]], "atol": 0, "contract": "assert n"}
    return problem(number) | inputs


def write_rows(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def bench(folder, *args, env=None):
    return command(folder, "bench", *args, env=env)


def by_name(ran):
    return {agent["name"]: agent for agent in ran["agents"]}


def trial_of(ran, agent, name):
    (found,) = [t for t in ran["trials"] if (t["agent"], t["task"]) == (agent, name)]
    return found
