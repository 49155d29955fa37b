from dataclasses import dataclass, field
from datetime import date

from .amounts import Amount
from .errors import Place


@dataclass(frozen=True)
class Posting:
    day: date
    payee: str
    account: str
    amount: Amount
    place: Place


@dataclass(frozen=True)
class Assertion:
    day: date
    account: str
    amount: Amount
    place: Place


@dataclass(frozen=True)
class Price:
    day: date
    currency: str
    amount: Amount
    """What one unit of the currency is worth."""


@dataclass(frozen=True)
class Budget:
    start: date
    account: str
    amount: Amount


@dataclass
class Journal:
    """Each list is in the order read."""

    postings: list[Posting] = field(default_factory=list)
    assertions: list[Assertion] = field(default_factory=list)
    prices: list[Price] = field(default_factory=list)
    budgets: list[Budget] = field(default_factory=list)
