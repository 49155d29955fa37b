"""Sorts errors into bad input, which the caller can correct, and failures of infrastructure."""

import errno
from typing import Literal

from proofmill.harness.models.protocol import ModelError
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.sandbox.git.command import GitError, RepositoryError
from proofmill.tasks.errors import InputError


class AgentError(Exception):
    """An agent program failed and changed nothing."""


class EvaluationError(Exception):
    """An attempt's evaluation broke down, in a sandbox or in the reviewer."""


INPUT_ERRORS = (InputError, RepositoryError, InstallPlanError)
"""Errors that the caller can correct. They give exit code 2."""
INFRASTRUCTURE_ERRORS = (SandboxError, ModelError, AgentError, EvaluationError, GitError, OSError)
"""Errors that say nothing about the code under test. They give the outcome `error`."""

ErrorKind = Literal["sandbox", "model", "agent", "evaluation", "git", "system"]


def classify_error(error: BaseException) -> ErrorKind:
    """Return the part of the infrastructure that an error came from."""
    match error:
        case SandboxError():
            return "sandbox"
        case ModelError():
            return "model"
        case AgentError():
            return "agent"
        case EvaluationError():
            return "evaluation"
        case GitError():
            return "git"
        case _:
            return "system"


def is_disk_full(error: OSError) -> bool:
    """Return whether the error is a full disk or an exceeded quota."""
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def describe_error(error: BaseException) -> str:
    """Return the message that the user sees for an infrastructure error."""
    if not (isinstance(error, OSError) and is_disk_full(error)):
        return str(error)
    if error.filename:
        return f"The disk is full ({error.strerror}). Free some space under {error.filename}."
    return f"The disk is full ({error.strerror}). Free some space."


def describe_bug(error: BaseException) -> str:
    """Return the message for an unexpected error. The caller ends its last sentence."""
    return f"A fault in proofmill itself ({error!r:.300}). Please report it"
