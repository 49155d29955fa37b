"""An amount is a quantity and a currency. Totals hold a quantity for each of several currencies."""

import re
from decimal import ROUND_HALF_EVEN, Decimal

Amount = tuple[Decimal, str]
Totals = dict[str, Decimal]

CENT = Decimal("0.01")
_AMOUNT = re.compile(r"(-?\d+(?:\.\d+)?) ([A-Z]{3})")


def parse_amount(text: str) -> Amount:
    match = _AMOUNT.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not an amount, such as 12.50 EUR")
    return Decimal(match[1]), match[2]


def to_cents(quantity: Decimal) -> Decimal:
    # Adding zero turns -0.00 into 0.00.
    return quantity.quantize(CENT, ROUND_HALF_EVEN) + 0


def format_amount(amount: Amount) -> str:
    return f"{to_cents(amount[0])} {amount[1]}"


def add_to(totals: Totals, amount: Amount) -> None:
    quantity, currency = amount
    totals[currency] = totals.get(currency, Decimal(0)) + quantity


def nonzero(totals: Totals) -> list[Amount]:
    return [(quantity, currency) for currency, quantity in sorted(totals.items()) if quantity]


def format_totals(totals: Totals) -> str:
    return ", ".join(map(format_amount, nonzero(totals))) or "0"
