"""The reviewer for `check` and `pr`, which need no key and look for one only for `review` items."""

from proofmill.evaluators.evaluator import Review
from proofmill.harness.casting import choose_cast
from proofmill.harness.order import Order
from proofmill.harness.review.items import ItemReviewer
from proofmill.harness.session import Session
from proofmill.tasks.plan import Plan
from proofmill.tasks.settings import Settings


def review_at_hand(session: Session, plan: Plan | None, settings: Settings) -> Review | None:
    if plan is None or not any(item.review for item in plan.items):
        return None
    reviewer = choose_cast("check", Order(plan), settings).consultant("reviewer", session)
    return ItemReviewer(session, reviewer) if reviewer else None
