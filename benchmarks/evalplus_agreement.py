"""Holds `bench` against the `evalplus` package, on right and wrong answers to every problem.

    pip install evalplus==0.3.1    # into a throwaway environment
    python benchmarks/evalplus_agreement.py PROOFMILL SUITE OUT [flags for bench]

PROOFMILL is the command, and SUITE is HumanEvalPlus.jsonl.gz or MbppPlus.jsonl.gz. That package
runs the answers on this machine, in no sandbox, so run this under `unshare --net`. The answers
are all made here, from the references. A second call reuses the verdicts that OUT holds.
With no network `bench` can install nothing, so run it once on one of the problems beforehand.

Each problem gets its reference, and one answer of the kinds in `KINDS`, which take turns. A
problem with a tolerance or a special oracle gets one of each kind.
"""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

from slips import with_a_slip

# The reference keeps globals of its own, so that its recursion does not pass through the wrapper.
WRAPPER = """
_reference = {{}}
exec({source!r}, _reference)
def {name}(*a):
    shown = repr(a)
    v = _reference["{name}"](*a)
    return {result}
"""
RESULTS = {
    # Right wherever the rules allow for it: equal numbers of another type, and rounding errors.
    "equivalent": "int(v) if type(v) is bool else v * (1 + 1e-9) if type(v) is float else "
    "float(v) if type(v) is int and abs(v) < 2**53 else print('noise') or v",
    # Mostly wrong, but for the special oracles.
    "reshaped": "tuple(v[::-1]) if type(v) is list else list(v) if type(v) in (tuple, set) else "
    "v + 1e-5 if type(v) is float else bool(v)",
}
KINDS = ["slip", "equivalent", "slip", "wrong on one plus input", "slip", "reshaped"]
OTHER_ORACLES = ["find_zero", "surface_Area", "digit_distance_nums"]


def answer(kind: str, problem: dict, dice: random.Random) -> str:
    """Return the source of an answer of this kind."""
    prompt, right = problem["prompt"], problem["canonical_solution"]
    if kind == "reference":
        return prompt + right
    if kind == "slip":
        return prompt + (with_a_slip(right, dice) or "")
    result = RESULTS.get(kind)
    if result is None:
        arguments = tuple(dice.choice(problem["plus_input"] or problem["base_input"]))
        result = f"(None if v else 'wrong') if shown == {repr(arguments)!r} else v"
    return WRAPPER.format(source=prompt + right, name=problem["entry_point"], result=result)


def make_samples(problems: dict[str, dict]) -> list[dict]:
    oracles = import_module("evalplus.eval._special_oracle")
    special = oracles.MBPP_OUTPUT_NOT_NONE_TASKS + oracles.MBPP_OUTPUT_SET_EQ_TASKS + OTHER_ORACLES
    dice = random.Random(1)
    samples = []
    for number, (name, problem) in enumerate(problems.items()):
        kinds = [KINDS[number % len(KINDS)]]
        if problem["atol"] or problem["entry_point"] in special:
            kinds = list(dict.fromkeys(KINDS))
        for repeat, kind in enumerate(["reference", *kinds], 1):
            solution = answer(kind, problem, dice)
            samples.append({"task_id": name, "repeat": repeat, "kind": kind, "solution": solution})
    return samples


def their_verdicts(dataset: str, problem: dict, samples: list[dict]) -> list[str]:
    """Return `pass` for each sample, or else the first set of inputs that it fails."""
    evaluate = import_module("evalplus.evaluate")
    reference = problem["prompt"] + problem["canonical_solution"]
    function = problem["entry_point"]
    not_none = dataset == "mbpp" and function in evaluate.MBPP_OUTPUT_NOT_NONE_TASKS
    # One problem at a time: the outputs of all of them take gigabytes.
    expected = {}
    for part in ("base", "plus"):
        expected[part], expected[f"{part}_time"] = evaluate.trusted_exec(
            reference, problem[f"{part}_input"], function, True, not_none
        )
    verdicts = []
    for sample in samples:
        result = evaluate.check_correctness(
            dataset, 0, problem, sample["solution"], expected, fast_check=True
        )
        failed = [part for part in ("base", "plus") if not has_passed(function, *result[part])]
        verdicts.append(failed[0] if failed else "pass")
    return verdicts


def has_passed(function: str, status: str, details: list[bool]) -> bool:
    if function == "find_zero" and status == "fail":
        # 0.3.1 records only its wrong outputs, and then fails every answer for the missing ones.
        return not details
    return status == "pass"


def our_verdicts(command: list[str], out: Path) -> dict[tuple[str, int], str]:
    subprocess.run([*command, "--answers", out / "samples.jsonl", "--out", out / "results"])
    verdicts = {}
    for path in out.glob("results/trials/*/*/*/trial.json"):
        trial = json.loads(path.read_text())
        grade = trial["grade"] or {"failed": ["error"]}
        verdicts[trial["task"], trial["repeat"]] = (grade["failed"] or ["pass"])[0]
    return verdicts


def main(proofmill: str, suite: str, out: Path, flags: list[str]) -> int:
    dataset = "mbpp" if "mbpp" in Path(suite).name.lower() else "humaneval"
    os.environ[f"{dataset.upper()}_OVERRIDE_PATH"] = suite  # Read when the package is imported.
    data = import_module("evalplus.data")
    problems = data.get_mbpp_plus() if dataset == "mbpp" else data.get_human_eval_plus()
    samples = make_samples(problems)
    out.mkdir(parents=True, exist_ok=True)
    (out / "samples.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in samples))
    ours = our_verdicts([proofmill, "bench", suite, *flags], out)

    stored = out / "evalplus.json"
    theirs = json.loads(stored.read_text()) if stored.exists() else {}
    counts = Counter[tuple[str, str]]()
    for name in [name for name in problems if (name, 1) in ours]:
        rows = [row for row in samples if row["task_id"] == name]
        if name not in theirs:
            theirs[name] = their_verdicts(dataset, problems[name], rows)
            stored.write_text(json.dumps(theirs))
        for row, verdict in zip(rows, theirs[name], strict=True):
            own = ours[name, row["repeat"]]
            counts[row["kind"], verdict if own == verdict else "DIFFER"] += 1
            if own != verdict:
                print(f"{name}, {row['kind']}: {own} here, but {verdict} by evalplus")
    for (kind, verdict), count in sorted(counts.items()):
        print(f"{count:4} {kind}: {verdict}")
    differing = sum(count for (_, verdict), count in counts.items() if verdict == "DIFFER")
    print(f"The verdicts differ on {differing} of {counts.total()} answers.")
    return 1 if differing or not counts else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], Path(sys.argv[3]), sys.argv[4:]))
