"""Starts the scripts that call an answer's function or judge its results, and talks to them."""

import time
from dataclasses import replace
from typing import Any

from proofmill.evaluators.checks.environment import require_environment
from proofmill.harness.bench.grading.context import GraderContext
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import NoAnswer, Sandbox, SandboxError, SandboxOptions

_PACKAGE = "proofmill.harness.bench.grading.inside"
# A sandbox gets no more than its script needs, since `compare_outputs` holds some solutions.
_IMPORTS = {
    "check_function": ("plain_data", "script_io"),
    "call_on_inputs": ("plain_data", "script_io", "inputs_and_outputs"),
    "compare_outputs": ("plain_data", "script_io", "inputs_and_outputs"),
}


class AnswerFailed(Exception):
    """The answer hung, exited or broke the protocol."""


class ScriptProcess:
    """One of the scripts in inside/, running in one sandbox."""

    def __init__(self, sandbox: Sandbox, script: str) -> None:
        layout = sandbox.layout
        folder = f"{layout.own}/{_PACKAGE.replace('.', '/')}"
        for module, source in script_sources(script).items():
            sandbox.write(f"{folder}/{module}.py", source.encode())
        argv = [layout.venv_python, "-B", f"{folder}/{script}.py"]
        self._sandbox = sandbox
        self._job = sandbox.start(argv, {"PYTHONHASHSEED": "0", "PYTHONPATH": layout.own})

    def ask(self, message: dict[str, Any], deadline: float) -> dict[str, Any]:
        """Send a message and return the reply, or raise AnswerFailed."""
        seconds = deadline - time.monotonic()
        if seconds <= 0:
            raise AnswerFailed("no answer within the time limit")
        try:
            return dict(self._sandbox.ask(self._job, message, seconds))
        except NoAnswer as error:
            raise AnswerFailed(str(error)) from None
        except (ValueError, TypeError, RecursionError):
            raise AnswerFailed("a garbled answer") from None
        except SandboxError:
            # This raises if the whole sandbox is gone, which is not the answer's fault.
            self._sandbox.read("is-the-sandbox-alive")
            raise AnswerFailed("the process ended before it answered") from None


def script_sources(script: str) -> dict[str, str]:
    """Return the source of a script and of the modules that it imports, by their names."""
    return {module: inside_source(_PACKAGE, module) for module in (*_IMPORTS[script], script)}


def prestart_sandbox(context: GraderContext) -> None:
    """Start the answer's sandbox in the background, while the agent works."""
    context.runtime.backend.prestart([sandbox_options(context)])


def sandbox_options(context: GraderContext) -> SandboxOptions:
    """Return the options of a sandbox with the task's environment."""
    environment = require_environment(context.runtime, context.repo.base)
    return replace(context.runtime.options, environment=environment.key)
