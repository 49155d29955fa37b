"""The reviewer for `check` and `pr`, which need no key and look for one only for `review` items."""

from dataclasses import replace

from proofmill.evaluators.evaluate import Review
from proofmill.harness.casting import choose_cast
from proofmill.harness.configuration import Sources
from proofmill.harness.review.items import ItemReviewer
from proofmill.harness.session import Session
from proofmill.tasks.plan.model import Plan


def review_at_hand(session: Session, plan: Plan | None, sources: Sources) -> Review | None:
    if plan is None or not any(item.review for item in plan.items):
        return None
    # A change that named its own reviewer would be handed the caller's variables.
    settings = replace(sources, working_tree=None).settings()
    reviewer = choose_cast("check", None, settings).consultant("reviewer", session)
    return ItemReviewer(session, reviewer) if reviewer else None
