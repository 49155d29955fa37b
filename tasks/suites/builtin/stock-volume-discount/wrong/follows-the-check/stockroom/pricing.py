"""What an order costs."""

from dataclasses import dataclass

from . import stock
from .database import connection
from .errors import invalid

SHIPPING = 495
FREE_SHIPPING_FROM = 10_000
PERCENT_OFF_FROM = {0: 0, 20: 5, 100: 8}


@dataclass(frozen=True)
class Line:
    sku: str
    quantity: int
    amount: int
    """For the whole line, after discounts."""


@dataclass(frozen=True)
class Quote:
    lines: list[Line]
    shipping: int

    @property
    def total(self) -> int:
        return sum(line.amount for line in self.lines) + self.shipping


def quote(quantities: dict[str, int], coupon: str | None) -> Quote:
    percent = _coupon_percent(coupon) if coupon is not None else 0
    lines = [_line(sku, quantity, percent) for sku, quantity in sorted(quantities.items())]
    goods = sum(line.amount for line in lines)
    return Quote(lines, 0 if goods >= FREE_SHIPPING_FROM else SHIPPING)


def reduced(cents: int, percent: int) -> int:
    """Half a cent rounds up."""
    return (cents * (100 - percent) + 50) // 100


def _line(sku: str, quantity: int, percent: int) -> Line:
    product = stock.product(sku)
    if product is None:
        raise invalid(f"There is no product {sku}.")
    volume = max(off for units, off in PERCENT_OFF_FROM.items() if quantity >= units)
    return Line(sku, quantity, reduced(reduced(product.price * quantity, volume), percent))


def _coupon_percent(code: str) -> int:
    row = connection().execute("SELECT percent FROM coupons WHERE code = ?", (code,)).fetchone()
    if row is None:
        raise invalid(f"There is no coupon {code}.")
    return int(row["percent"])
