"""Grading by a HumanEval-style `check` function, which calls the answer in another sandbox.

The answer therefore never sees an expected value, and can neither end the check nor forge its
result.
"""

import time
from dataclasses import asdict

from proofmill.evaluators.formatting import clip, last_line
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
)
from proofmill.harness.bench.trial_record import Grade, grading_version
from proofmill.sandbox import cache
from proofmill.tasks.benchmark.model import CheckFunction

DEFAULT_SECONDS = 15

_CACHE_KIND = "sound-checks"
_SCRIPT = "check_function"


def grade_by_function(
    context: GraderContext, check: CheckFunction, tree_id: str, evidence: GradingEvidence
) -> Grade:
    """Pass the tree if the check returns. Raise Ungradable if the reference fails it too."""
    grade = run_check(context, check, tree_id, evidence)
    if not grade.passed:
        _require_reference_to_pass(context, check, GradingEvidence(evidence.folder / "reference"))
    return grade


def _require_reference_to_pass(
    context: GraderContext, check: CheckFunction, evidence: GradingEvidence
) -> None:
    """Raise Ungradable if nothing could pass the check here, say because a package is missing."""
    runtime = context.runtime
    settings = runtime.settings.model_dump_json(include={"environment", "env", "timeout"})
    key = cache.key_of(grading_version(context.task), runtime.backend.identity(), settings)
    if cache.load_json(_CACHE_KIND, key):
        return
    grade = run_check(context, check, context.repo.apply(context.task.solution), evidence)
    if not grade.passed:
        raise Ungradable(f"its reference solution does not pass: {grade.reason}")
    cache.store_json(_CACHE_KIND, key, True)


def run_check(
    context: GraderContext, check: CheckFunction, tree_id: str, evidence: GradingEvidence
) -> Grade:
    """Run the check on the function in this tree."""
    runtime = context.runtime
    options = sandbox_options(context)
    checker = ScriptProcess(context.worker_cache.checker_sandbox(options), _SCRIPT)
    sandbox = runtime.backend.open(options, context.repo.files(tree_id))
    try:
        seconds = runtime.settings.timeout or DEFAULT_SECONDS
        failure = _relay_calls(checker, ScriptProcess(sandbox, _SCRIPT), check, seconds)
    except AnswerFailed as error:
        failure = str(error)
    finally:
        runtime.backend.discard(sandbox)
    if failure is None:
        return Grade(passed=True)
    evidence.keep("check.log", failure)
    return Grade(passed=False, reason=clip(last_line(failure), MAX_REASON_LENGTH), failed=["check"])


def _relay_calls(
    checker: ScriptProcess, answer: ScriptProcess, check: CheckFunction, seconds: float
) -> str | None:
    """Pass the check's calls to the answer until the check ends. Return why it failed, or None."""
    deadline = time.monotonic() + seconds
    loaded = answer.ask({"load": check.file, "function": check.function}, deadline)
    if "failure" in loaded:
        return str(loaded["failure"]) or "it could not be loaded"

    message = checker.ask({"check": asdict(check)}, deadline)
    while "call" in message:
        reply = answer.ask(message, deadline)
        message = checker.ask({"reply": reply}, deadline)
    if message.get("cannot_send"):
        # The check passes more than data, such as a function, so it must run beside the answer.
        message = answer.ask({"check": asdict(check)}, deadline)

    if message.keys() == {"passed"} and message["passed"] is True:
        return None
    return str(message.get("failure") or "no result")
