"""Prices at the café."""

def to_cents(price: str) -> int:
    """Read a price in euros.

    >>> to_cents("2.50")
    250
    >>> to_cents("free")
    Traceback (most recent call last):
    ValueError: not a price
    """

class Bill:
    def add(self, cents: int) -> None: ...
    def total(self) -> int:
        """The sum of all lines. Rounding: TBD.

        >>> bill = Bill()
        >>> bill.total()
        0
        """

assert to_cents("0") == 0
