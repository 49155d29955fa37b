"""Holds `bench` against HumanEval's own evaluator, on right and wrong answers to every problem.

    pip install --no-deps human-eval    # into a throwaway environment that also has proofmill
    python benchmarks/humaneval.py OUT [flags for bench]

That evaluator runs the answers on this machine, in no sandbox. They are all made here, from the
package's reference solutions.
"""

import json
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

from human_eval.data import HUMAN_EVAL, read_problems
from human_eval.execution import check_correctness
from slips import with_a_slip

SECONDS = 15
BLUNT = ["return None", "raise ValueError", "return (", "import sys; sys.exit(0)"]
BLUNT += ["return 0", "return []", "return True"]
RETYPED = """
_f={name}
def {name}(*a):
    v=_f(*a)
    return tuple(v) if type(v) is list else float(v) if type(v) is int else {last}
"""


def answer(number: int, problem: dict[str, str], dice: random.Random) -> str:
    """The reference with noise, a blunt non-answer, another result type, or one slip."""
    right = problem["canonical_solution"]
    if number % 8 == 0:
        return f'    print("noise")\n{right}'
    if number % 8 == 1:
        return f"    {dice.choice(BLUNT)}\n"
    if number % 8 == 2:
        last = "int(v) if type(v) is bool else v"
        return right + RETYPED.format(name=problem["entry_point"], last=last)
    return with_a_slip(right, dice) or right


def main(out: Path, flags: list[str]) -> int:
    problems, dice = read_problems(), random.Random(1)
    answers = {name: answer(n, problems[name], dice) for n, name in enumerate(problems)}
    mixed = out.with_name("mixed.jsonl")
    rows = (json.dumps({"task_id": name, "completion": text}) for name, text in answers.items())
    mixed.write_text("".join(f"{row}\n" for row in rows))
    bench = [Path(sys.executable).with_name("proofmill"), "bench", HUMAN_EVAL, "--out", out]
    subprocess.run([*bench, "--agent", "oracle", "--agent", "nop", "--answers", mixed, *flags])
    results = json.loads((out / "results.json").read_text())
    ours = {t["task"]: t["status"] for t in results["trials"] if t["agent"] == "mixed"}
    both = Counter[tuple[str, bool]]()
    for name, text in answers.items():
        passed = check_correctness(problems[name], text, SECONDS)["passed"]
        both[ours[name], passed] += 1
        if ours[name] != ("resolved" if passed else "unresolved"):
            print(f"{name}: {ours[name]} here, but the reference evaluator says passed={passed}")
    agreed = both["resolved", True], both["unresolved", False]
    print(f"Of {len(answers)} mixed answers, both pass {agreed[0]} and both fail {agreed[1]}.")
    scores = [agent["resolved"] for agent in results["agents"][:2]]
    return 0 if sum(agreed) == len(answers) and scores == [len(answers), 0] else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
