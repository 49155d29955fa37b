"""Converts between currencies."""

from dataclasses import replace

from .amounts import to_cents
from .errors import JournalError
from .model import Posting, Price


def converted(posting: Posting, target: str, prices: list[Price]) -> Posting:
    """At the price of the posting's day, to the cent."""
    quantity, currency = posting.amount
    if currency == target:
        return posting
    known = [
        price
        for price in prices
        if (price.currency, price.amount[1]) == (currency, target) and price.day <= posting.day
    ]
    if not known:
        raise JournalError(posting.place, f"no price of {currency} in {target} on {posting.day}")
    latest = max(reversed(known), key=lambda price: price.day)
    return replace(posting, amount=(to_cents(quantity * latest.amount[0]), target))
