"""Converts between currencies."""

from dataclasses import replace

from .errors import JournalError
from .model import Posting, Price


def converted(posting: Posting, target: str, prices: list[Price]) -> Posting:
    """At the price of the posting's day, to the cent."""
    currency = posting.amount.currency
    if currency == target:
        return posting
    known = [
        price
        for price in prices
        if (price.currency, price.amount.currency) == (currency, target)
        and price.day <= posting.day
    ]
    if not known:
        raise JournalError(posting.place, f"no price of {currency} in {target} on {posting.day}")
    latest = max(reversed(known), key=lambda price: price.day)
    return replace(posting, amount=(latest.amount * posting.amount.quantity).rounded())
