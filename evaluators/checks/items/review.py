"""`review` items, which no program can judge."""

from collections.abc import Iterator, Sequence

from proofmill.evaluators.checks.items.checklist import ItemContext, ItemResult
from proofmill.evaluators.verdict import Finding
from proofmill.tasks.plan.model import Item


def judge(scene: ItemContext, items: Sequence[Item]) -> Iterator[ItemResult]:
    for item in items:
        finding = Finding(
            check=item.key, message=item.text, expected=item.review, status="unresolved"
        )
        yield ItemResult("no reviewer has judged it", [finding])
