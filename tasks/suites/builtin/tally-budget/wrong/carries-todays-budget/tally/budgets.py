"""Compares spending with the budgets. A month is given by its first day."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from .amounts import format_amount
from .model import Budget, Journal
from .prices import converted
from .tables import Table


@dataclass(frozen=True)
class Standing:
    account: str
    currency: str
    budget: Decimal
    carried: Decimal
    spent: Decimal

    @property
    def left(self) -> Decimal:
        return self.budget + self.carried - self.spent


def standings(journal: Journal, month: date, carry: bool) -> list[Standing]:
    begun: dict[str, list[Budget]] = {}
    for budget in sorted(journal.budgets, key=lambda budget: (budget.account, budget.start)):
        if budget.start <= month:
            begun.setdefault(budget.account, []).append(budget)
    return [_standing(journal, budgets, month, carry) for budgets in begun.values()]


def table(rows: list[Standing], carry: bool) -> Table:
    columns = ["budget", "carried", "spent", "left"] if carry else ["budget", "spent", "left"]
    cells = [
        [row.account, *(format_amount((getattr(row, name), row.currency)) for name in columns)]
        for row in rows
    ]
    return Table(["account", *columns], cells, text_columns=1)


def _standing(journal: Journal, budgets: list[Budget], month: date, carry: bool) -> Standing:
    current = budgets[-1]
    carried = Decimal(0)
    earlier = budgets[0].start
    while carry and earlier < month:
        carried += current.amount[0] - _spent(journal, current, earlier)
        earlier = date(earlier.year + earlier.month // 12, earlier.month % 12 + 1, 1)
    allowed, currency = current.amount
    return Standing(current.account, currency, allowed, carried, _spent(journal, current, month))


def _spent(journal: Journal, budget: Budget, month: date) -> Decimal:
    spent = Decimal(0)
    for posting in journal.postings:
        is_below = f"{posting.account}:".startswith(f"{budget.account}:")
        if is_below and posting.day.replace(day=1) == month:
            spent += converted(posting, budget.amount[1], journal.prices).amount[0]
    return spent
