"""A judging role's claims, as the record keeps them once code has examined their evidence."""

from collections.abc import Iterable

from proofmill.evaluators.text import clip
from proofmill.evaluators.verdict import FrozenModel


class Quote(FrozenModel):
    source: str
    text: str
    line: int | None = None
    """Only in a file."""

    def __str__(self) -> str:
        place = f"{self.source}:{self.line}" if self.line else self.source
        return f"{place}: {clip(' '.join(self.text.split()), 400)}"


class ReviewClaim(FrozenModel):
    subject: str
    """The key of an item or a requirement. Empty for something that the plan does not have."""
    claim: str
    reason: str
    quotes: list[Quote] = []
    rejected: str | None = None
    """Why it counts for nothing."""


def accepted_claims(remarks: Iterable[ReviewClaim]) -> list[ReviewClaim]:
    return [remark for remark in remarks if not remark.rejected]
