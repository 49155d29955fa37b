"""`review` items, which no program can judge."""

from collections.abc import Iterator, Sequence

from proofmill.evaluators.items.scene import Judgement, Scene
from proofmill.evaluators.verdict import Finding
from proofmill.tasks.plan import Item


def judge(scene: Scene, items: Sequence[Item]) -> Iterator[Judgement]:
    for item in items:
        finding = Finding(
            check=item.key, message=item.text, expected=item.review, status="unresolved"
        )
        yield Judgement("no reviewer has judged it", [finding])
