"""The messages that tell the person what kept the hook from a verdict."""

import logging

from proofmill.harness.hook.deadline import Deadline

logger = logging.getLogger(__name__)


def error_message(error: BaseException, deadline: Deadline) -> str:
    """Return a message that says that the work was not checked, and why."""
    if deadline.has_passed:
        return missed_deadline_message(deadline.seconds)
    return f"proofmill: the agent's work was NOT checked.\n{_cause_of(error)}"


def missed_deadline_message(seconds: float) -> str:
    """Return the message for a deadline that passed before any failure was found."""
    return (
        "proofmill: the agent's work has NOT passed: the checks did not finish within the "
        f"deadline of {seconds:g} s. `proofmill check` has no deadline."
    )


def _cause_of(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "The hook was interrupted."
    from proofmill.harness.errors import (
        INFRASTRUCTURE_ERRORS,
        INPUT_ERRORS,
        describe_bug,
        describe_error,
    )
    from proofmill.harness.escape_and_fit_text import clip_printable

    if isinstance(error, (*INPUT_ERRORS, *INFRASTRUCTURE_ERRORS)):
        return clip_printable(describe_error(error), 2000)
    logger.debug("A fault in the hook", exc_info=error)
    return f"{describe_bug(error)}; --verbose shows more."
