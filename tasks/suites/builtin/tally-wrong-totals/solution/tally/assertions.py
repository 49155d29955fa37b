"""Compares the books with what the journal asserts."""

from .amounts import Amount, Totals, add_to, format_amount, nonzero
from .model import Assertion, Journal
from .query import Query, select


def failures(journal: Journal) -> list[str]:
    found = []
    for assertion in journal.assertions:
        actual = _balance(journal, assertion)
        if actual[0] != assertion.amount[0]:
            stated = format_amount(assertion.amount)
            found.append(
                f"{assertion.place}: {assertion.account} is {format_amount(actual)}, not {stated}"
            )
    return found


def _balance(journal: Journal, assertion: Assertion) -> Amount:
    totals: Totals = {}
    for posting in select(journal, Query(assertion.account, last=assertion.day)):
        add_to(totals, posting.amount)
    quantity, currency = assertion.amount
    return next((held for held in nonzero(totals) if held[1] == currency), (quantity * 0, currency))
