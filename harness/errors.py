"""Which errors are whose: the caller's to correct, or a breakdown that says nothing of the code."""

import errno

from proofmill.harness.models.protocol import ModelError
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.sandbox.git.command import GitError, RepositoryError
from proofmill.tasks.errors import InputError


class AgentError(Exception):
    """An agent program failed and changed nothing."""


# A report knows by these openings that a note can quote hidden checks.
NO_VALID_PLAN = "The planner gave no valid plan."
PLAN_WARNING = "Warning about the plan:"

INPUT_ERRORS = (InputError, RepositoryError, InstallPlanError)
INFRASTRUCTURE_ERRORS = (SandboxError, ModelError, AgentError, GitError, OSError)


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def describe_error(breakdown: BaseException) -> str:
    if isinstance(breakdown, OSError) and is_disk_full(breakdown):
        where = f" under {breakdown.filename}" if breakdown.filename else ""
        return f"The disk is full ({breakdown.strerror}). Free some space{where}."
    return str(breakdown)
