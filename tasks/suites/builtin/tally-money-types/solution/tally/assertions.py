"""Compares the books with what the journal asserts."""

from itertools import takewhile

from .model import Assertion, Journal
from .money import Balance


def failures(journal: Journal) -> list[str]:
    found = []
    for assertion in journal.assertions:
        stated = assertion.amount
        actual = _balance(journal, assertion)[stated.currency]
        if actual != stated:
            found.append(f"{assertion.place}: {assertion.account} is {actual}, not {stated}")
    return found


def _balance(journal: Journal, assertion: Assertion) -> Balance:
    so_far = takewhile(lambda posting: posting.day <= assertion.day, journal.postings)
    return Balance(each.amount for each in so_far if each.account.startswith(assertion.account))
