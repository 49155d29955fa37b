"""Grading by a `check` function, which runs in one sandbox and calls the answer in another.

So the answer never sees an expected value, and can neither end the check nor forge its result.
"""

import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from typing import Any

from proofmill.evaluators.checks.environment import require_environment
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import clip, last_line
from proofmill.harness.bench.grading.context import GraderContext, WorkerCache
from proofmill.harness.bench.trial import Grade
from proofmill.harness.bench.trial_repo import TrialRepo
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import NoAnswer, Sandbox, SandboxError, SandboxOptions
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.benchmark.model import CheckFunction

SECONDS = 15


class _Failed(Exception):
    """The answer's own doing."""


@dataclass
class _Side:
    sandbox: Sandbox
    job: int

    @staticmethod
    def started(sandbox: Sandbox) -> "_Side":
        script = f"{sandbox.layout.own}/check_function.py"
        source = inside_source("proofmill.harness.bench.inside", "check_function")
        sandbox.write(script, source.encode())
        argv = [f"{sandbox.layout.env}/venv/bin/python", "-B", script]
        return _Side(sandbox, sandbox.start(argv, {"PYTHONHASHSEED": "0"}))

    def ask(self, message: dict[str, Any], deadline: float) -> dict[str, Any]:
        try:
            if (seconds := deadline - time.monotonic()) <= 0:
                raise NoAnswer("no answer within the limit on time")
            return dict(self.sandbox.ask(self.job, message, seconds))
        except (NoAnswer, ValueError, TypeError, RecursionError) as error:
            raise _Failed(
                str(error) if isinstance(error, NoAnswer) else "a garbled answer"
            ) from None
        except SandboxError:
            self.sandbox.read("is-the-sandbox-alive")  # Raises if more than the process ended.
            raise _Failed("the process ended before it answered") from None


def _options(runtime: EvaluationRuntime, start: TrialRepo) -> SandboxOptions:
    return replace(
        runtime.options, environment=require_environment(runtime, start.files(start.commit)).key
    )


def get_ready(runtime: EvaluationRuntime, start: TrialRepo) -> None:
    """Start the answer's sandbox while the agent works."""
    runtime.spares.stock([(_options(runtime, start), Tree())])


def grade(desk: GraderContext, check: CheckFunction, warm: WorkerCache) -> Grade:
    runtime, options = desk.runtime, _options(desk.runtime, desk.start)
    checker = _Side.started(warm.checker(options))
    with ExitStack() as cleanup:
        sandbox = runtime.spares.open(options, desk.start.files(desk.tree))
        cleanup.callback(runtime.backend.discard, sandbox)
        try:
            failure = _relay(
                checker, _Side.started(sandbox), check, runtime.settings.timeout or SECONDS
            )
        except _Failed as error:
            failure = str(error)
    if not failure:
        return Grade(passed=True)
    desk.evidence.keep("check.log", failure)
    return Grade(passed=False, reason=clip(last_line(failure), 500), failed=["check"])


def _relay(checker: _Side, answer: _Side, check: CheckFunction, seconds: float) -> str:
    """Why the check failed; empty if it returned."""
    deadline = time.monotonic() + seconds
    loaded = answer.ask({"load": check.file, "function": check.function}, deadline)
    if "failure" in loaded:
        return str(loaded["failure"]) or "it could not be loaded"
    said = checker.ask({"check": asdict(check)}, deadline)
    while "call" in said:
        said = checker.ask({"reply": answer.ask(said, deadline)}, deadline)
    if said.get("cannot_send"):  # Such as a function for an argument.
        said = answer.ask({"check": asdict(check)}, deadline)
    return "" if said.get("passed") is True else str(said.get("failure") or "no result")
