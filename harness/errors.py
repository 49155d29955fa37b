"""Which errors are whose: the caller's to correct, or a breakdown that says nothing of the code."""

import errno

from proofmill.harness.models.protocol import ModelError
from proofmill.sandbox.git import GitError, RepositoryError
from proofmill.sandbox.project.recipe import RecipeError
from proofmill.sandbox.protocol import SandboxError
from proofmill.tasks.errors import InputError


class AgentError(Exception):
    """An agent program failed and changed nothing."""


BAD_INPUT = (InputError, RepositoryError, RecipeError)
BREAKDOWNS = (SandboxError, ModelError, AgentError, GitError, OSError)


def explain(breakdown: BaseException) -> str:
    if isinstance(breakdown, OSError) and breakdown.errno in (errno.ENOSPC, errno.EDQUOT):
        where = f" under {breakdown.filename}" if breakdown.filename else ""
        return f"The disk is full ({breakdown.strerror}). Free some space{where}."
    return str(breakdown)
