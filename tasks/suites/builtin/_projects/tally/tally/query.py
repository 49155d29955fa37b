"""Chooses the postings that a report is about."""

from dataclasses import dataclass
from datetime import date

from .model import Journal, Posting
from .prices import converted


@dataclass(frozen=True)
class Query:
    account: str = ""
    first: date = date.min
    last: date = date.max
    payee: str = ""
    currency: str | None = None

    def matches(self, posting: Posting) -> bool:
        return (
            posting.account.startswith(self.account)
            and self.first <= posting.day <= self.last
            and self.payee.casefold() in posting.payee.casefold()
        )


def select(journal: Journal, query: Query) -> list[Posting]:
    """By date, and within a day in the order read."""
    chosen = sorted(filter(query.matches, journal.postings), key=lambda posting: posting.day)
    if query.currency is None:
        return chosen
    return [converted(posting, query.currency, journal.prices) for posting in chosen]
