from dataclasses import dataclass, field
from datetime import date

from .errors import Place
from .money import Money


@dataclass(frozen=True)
class Posting:
    day: date
    payee: str
    account: str
    amount: Money
    place: Place


@dataclass(frozen=True)
class Assertion:
    day: date
    account: str
    amount: Money
    place: Place


@dataclass(frozen=True)
class Price:
    day: date
    currency: str
    amount: Money
    """What one unit of the currency is worth."""


@dataclass
class Journal:
    """Each list is in the order read."""

    postings: list[Posting] = field(default_factory=list)
    assertions: list[Assertion] = field(default_factory=list)
    prices: list[Price] = field(default_factory=list)
