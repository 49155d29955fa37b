"""Decides whether a judgement sends the agent back, and in which words."""

from proofmill.harness.hook.events import Answer
from proofmill.harness.hook.session import HookSession, Judgement, digest_of

MAX_TIMES_SENT_BACK = 3
"""In a row. The agents' own limits are higher."""

_MAX_TITLES = 5
_INTRODUCTION = "proofmill checked your work against where you began, and found what follows."
_UNDONE = "proofmill: the agent has undone its edits. The project is as it was at the start."
_ADVICE = (
    "Mend the cause, then finish. Do not skip, weaken or work around a check. If something here "
    "is what the user asked for, is not your doing, or is beyond you, leave it and tell the user."
)


def reply_to(session: HookSession, judgement: Judgement, *, has_changed: bool) -> Answer:
    """Return the answer to a stop, and note in the session what the agent was told.

    `has_changed` is false if the tree and the plan are as they were at the stop before.
    """
    words = ""
    if has_changed and session.times_sent_back < MAX_TIMES_SENT_BACK:
        words = _unsaid_words(session, judgement)
    current = [problem.digest for problem in judgement.problems]
    if words:
        session.times_sent_back += 1
        session.said.append(digest_of(words))
        session.told = current
        count = f"{session.times_sent_back} of at most {MAX_TIMES_SENT_BACK}"
        return Answer(words, f"{_headline(judgement)} The agent is sent back ({count}).")

    was_sent_back = session.times_sent_back > 0
    session.times_sent_back = 0
    if judgement.can_be_reused:
        session.told = [digest for digest in session.told if digest in current]
    if judgement.problems and was_sent_back:
        rest = judgement.summary.removeprefix(_headline(judgement))
        ending = "The agent was sent back, and has stopped without mending all of it."
        return Answer(to_person=f"{_headline(judgement)} {ending}{rest}")
    if judgement.outcome == "unchanged" and was_sent_back:
        return Answer(to_person=f"{_UNDONE}\n{judgement.summary}".strip())
    if has_changed:
        return Answer(to_person=judgement.summary)
    return Answer(to_person=repeat_verdict(judgement))


def repeat_verdict(judgement: Judgement) -> str:
    """Return what the person is told at a later stop with the same tree: nothing, after a pass."""
    if judgement.outcome in ("passed", "unchanged"):
        return ""
    return f"{_headline(judgement)} Nothing has changed since that verdict."


def _unsaid_words(session: HookSession, judgement: Judgement) -> str:
    """Return the critique, or a reminder, or "" if the agent has heard all that there is."""
    candidates = []
    if any(problem.digest not in session.told for problem in judgement.problems):
        candidates.append(f"{_INTRODUCTION}\n\n{judgement.critique}\n\n{_ADVICE}")
    # What a person can accept may be what was asked for, so the agent hears of it only once.
    titles = [f"- {problem.title}" for problem in judgement.problems if problem.is_failure]
    if titles:
        lines = ["proofmill checked your latest edits. As you were told before:"]
        candidates.append("\n".join([*lines, *titles[:_MAX_TITLES], "", _ADVICE]))
    for words in candidates:
        if digest_of(words) not in session.said:
            return words
    return ""


def _headline(judgement: Judgement) -> str:
    return judgement.summary.partition("\n")[0]
