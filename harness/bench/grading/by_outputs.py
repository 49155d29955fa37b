"""Grading as EvalPlus does it: on every input, the answer must agree with the reference solution.

The answer's sandbox gets only the inputs. The reference runs in another, once for each problem,
and the outputs are compared there.
"""

import json
import time
from typing import Any

from proofmill.evaluators.formatting import clip
from proofmill.harness.bench.grading.context import (
    MAX_REASON_LENGTH,
    GraderContext,
    GradingEvidence,
    Ungradable,
)
from proofmill.harness.bench.grading.script_process import (
    AnswerFailed,
    ScriptProcess,
    sandbox_options,
    script_sources,
)
from proofmill.harness.bench.trial_record import Grade, grading_version
from proofmill.sandbox import cache
from proofmill.tasks.benchmark.model import ReferenceOutputs

# EvalPlus's limits: for a set of inputs, and for one call.
_SET_SECONDS = 60
_MIN_CALL_SECONDS = 1
_TIMES_THE_REFERENCE = 4

_REFERENCE_WAIT_FACTOR = 10  # Its limit is on CPU time, and the machine may be busy.
_CACHE_KIND = "reference-outputs"
_CALLER = "call_on_inputs"
_COMPARER = "compare_outputs"

Outputs = list[dict[str, Any]]
"""What a function returned on a set of inputs, encoded, and the `seconds` of each call."""


def grade_by_outputs(
    context: GraderContext, grading: ReferenceOutputs, tree_id: str, evidence: GradingEvidence
) -> Grade:
    """Pass the tree if its function is right on each set of inputs. The base set comes first."""
    runtime = context.runtime
    expected_by_set = expected_outputs(context, grading)
    options = sandbox_options(context)
    comparer = ScriptProcess(context.worker_cache.checker_sandbox(options), _COMPARER)
    sandbox = runtime.backend.open(options, context.repo.files(tree_id))
    try:
        answer = ScriptProcess(sandbox, _CALLER)
        for name, expected in expected_by_set.items():
            try:
                _compare_set(comparer, answer, grading, name, expected, _set_seconds(context))
            except AnswerFailed as error:
                failure = f"{name} inputs: {error}"
                evidence.keep("check.log", failure)
                reason = clip(" ".join(failure.splitlines()), MAX_REASON_LENGTH)
                return Grade(passed=False, reason=reason, failed=[name])
    finally:
        runtime.backend.discard(sandbox)
    return Grade(passed=True)


def expected_outputs(context: GraderContext, grading: ReferenceOutputs) -> dict[str, Outputs]:
    """Return the reference's outputs on each set that has inputs, or raise Ungradable."""
    runtime = context.runtime
    key = cache.key_of(
        grading_version(context.task),
        runtime.backend.identity(),
        sandbox_options(context).environment,
        runtime.settings.model_dump_json(include={"env", "timeout"}),
        script_sources(_CALLER),
    )
    with cache.lock(key):
        outputs: dict[str, Outputs] | None = cache.load_json(_CACHE_KIND, key)
        if outputs is None:
            try:
                outputs = _run_reference(context, grading)
            except AnswerFailed as error:
                reason = clip(str(error), MAX_REASON_LENGTH)
                raise Ungradable(f"its reference solution does not pass: {reason}") from None
            cache.store_json(_CACHE_KIND, key, outputs)
    return outputs


def _set_seconds(context: GraderContext) -> float:
    return context.runtime.settings.timeout or _SET_SECONDS


def _run_reference(context: GraderContext, grading: ReferenceOutputs) -> dict[str, Outputs]:
    """Return the reference's outputs. Raise AnswerFailed if they would not pass as an answer's."""
    sandbox = context.worker_cache.checker_sandbox(sandbox_options(context))
    sandbox.write(grading.file, grading.reference.encode())
    reference = ScriptProcess(sandbox, _CALLER)
    comparer = ScriptProcess(sandbox, _COMPARER)
    seconds = _set_seconds(context)
    outputs_by_set = {}
    for name, inputs in grading.inputs.items():
        count = len(json.loads(inputs))
        if not count:
            continue
        deadline = time.monotonic() + _REFERENCE_WAIT_FACTOR * seconds
        request = _call_request(grading, name, [seconds] * count, seconds)
        outputs: Outputs = []
        failure = None
        while len(outputs) < count and not failure:
            batch = reference.ask(request, deadline)
            outputs += batch["outputs"]
            failure = batch["failure"]
            request = {}
        comparer.ask(_compare_request(grading, name, outputs), deadline)
        _count_matches(comparer, {"outputs": outputs, "failure": failure}, deadline)
        outputs_by_set[name] = outputs
    return outputs_by_set


def _compare_set(
    comparer: ScriptProcess,
    answer: ScriptProcess,
    grading: ReferenceOutputs,
    name: str,
    expected: Outputs,
    seconds: float,
) -> None:
    """Return once the answer has matched every expected output, or raise AnswerFailed."""
    allowed = [_TIMES_THE_REFERENCE * output["seconds"] for output in expected]
    limits = [max(_MIN_CALL_SECONDS, each) for each in allowed]
    # For an answer that waits, or escapes the limits on CPU time that its own process sets.
    deadline = time.monotonic() + seconds + sum(allowed)
    comparer.ask(_compare_request(grading, name, expected), deadline)
    request = _call_request(grading, name, limits, seconds)
    while _count_matches(comparer, answer.ask(request, deadline), deadline) < len(expected):
        request = {}


def _count_matches(comparer: ScriptProcess, batch: dict[str, Any], deadline: float) -> int:
    """Have a batch compared, and return how many outputs have matched, or raise AnswerFailed."""
    # Only these two fields are passed on, or the answer could set what is expected.
    message = {"outputs": batch.get("outputs"), "failure": batch.get("failure")}
    reply = comparer.ask(message, deadline)
    if reply["failure"]:
        raise AnswerFailed(reply["failure"])
    return int(reply["matched"])


def _call_request(
    grading: ReferenceOutputs, name: str, limits: list[float], seconds: float
) -> dict[str, Any]:
    return _calls(grading, name) | {"file": grading.file, "limits": limits, "seconds": seconds}


def _compare_request(grading: ReferenceOutputs, name: str, expected: Outputs) -> dict[str, Any]:
    rules = {"expected": expected, "comparison": grading.comparison, "atol": grading.atol}
    return _calls(grading, name) | rules


def _calls(grading: ReferenceOutputs, name: str) -> dict[str, Any]:
    return {
        "function": grading.function,
        "inputs": grading.inputs[name],
        "argument_types": grading.argument_types,
    }
