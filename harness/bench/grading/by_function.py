"""Grading by a HumanEval-style `check` function, which calls the answer in another sandbox.

The answer therefore never sees an expected value, and can neither end the check nor forge its
result.
"""

import time
from dataclasses import asdict, replace
from typing import Any

from proofmill.evaluators.checks.environment import require_environment
from proofmill.evaluators.formatting import clip, last_line
from proofmill.harness.bench.grading.context import (
    MAX_REASON_LENGTH,
    GraderContext,
    GradingEvidence,
    Ungradable,
)
from proofmill.harness.bench.trial_record import Grade, grading_version
from proofmill.sandbox import cache
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import NoAnswer, Sandbox, SandboxError, SandboxOptions
from proofmill.tasks.benchmark.model import CheckFunction

DEFAULT_SECONDS = 15

_CACHE_KIND = "sound-checks"


class _AnswerFailed(Exception):
    """The answer hung, exited or broke the protocol."""


class _CheckProcess:
    """The script inside/check_function.py, running in one sandbox."""

    def __init__(self, sandbox: Sandbox) -> None:
        script = f"{sandbox.layout.own}/check_function.py"
        source = inside_source("proofmill.harness.bench.grading.inside", "check_function")
        sandbox.write(script, source.encode())
        argv = [sandbox.layout.venv_python, "-B", script]
        self._sandbox = sandbox
        self._job = sandbox.start(argv, {"PYTHONHASHSEED": "0"})

    def ask(self, message: dict[str, Any], deadline: float) -> dict[str, Any]:
        """Send a message and return the reply, or raise _AnswerFailed."""
        seconds = deadline - time.monotonic()
        if seconds <= 0:
            raise _AnswerFailed("no answer within the time limit")
        try:
            return dict(self._sandbox.ask(self._job, message, seconds))
        except NoAnswer as error:
            raise _AnswerFailed(str(error)) from None
        except (ValueError, TypeError, RecursionError):
            raise _AnswerFailed("a garbled answer") from None
        except SandboxError:
            # This raises if the whole sandbox is gone, which is not the answer's fault.
            self._sandbox.read("is-the-sandbox-alive")
            raise _AnswerFailed("the process ended before it answered") from None


def prestart_sandbox(context: GraderContext) -> None:
    """Start the answer's sandbox in the background, while the agent works."""
    context.runtime.pool.prestart([_sandbox_options(context)])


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
    options = _sandbox_options(context)
    checker = _CheckProcess(context.worker_cache.checker_sandbox(options))
    sandbox = runtime.pool.open(options, context.repo.files(tree_id))
    try:
        seconds = runtime.settings.timeout or DEFAULT_SECONDS
        failure = _relay_calls(checker, _CheckProcess(sandbox), check, seconds)
    except _AnswerFailed as error:
        failure = str(error)
    finally:
        runtime.backend.discard(sandbox)
    if failure is None:
        return Grade(passed=True)
    evidence.keep("check.log", failure)
    return Grade(passed=False, reason=clip(last_line(failure), MAX_REASON_LENGTH), failed=["check"])


def _sandbox_options(context: GraderContext) -> SandboxOptions:
    environment = require_environment(context.runtime, context.repo.base)
    return replace(context.runtime.options, environment=environment.key)


def _relay_calls(
    checker: _CheckProcess, answer: _CheckProcess, check: CheckFunction, seconds: float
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
