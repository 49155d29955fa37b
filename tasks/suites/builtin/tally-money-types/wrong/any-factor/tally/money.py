"""Amounts in one currency, and balances in several."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import ROUND_HALF_EVEN, Decimal
from typing import Any

_CENT = Decimal("0.01")
_AMOUNT = re.compile(r"(-?\d+(?:\.\d+)?) ([A-Z]{3})")


class CurrencyMismatch(ValueError):
    pass


@dataclass(frozen=True)
class Money:
    quantity: Decimal
    currency: str

    @staticmethod
    def parse(text: str) -> "Money":
        match = _AMOUNT.fullmatch(text)
        if match is None:
            raise ValueError(f"{text!r} is not an amount, such as 12.50 EUR")
        return Money(Decimal(match[1]), match[2])

    def rounded(self) -> "Money":
        # Adding zero turns -0.00 into 0.00.
        return Money(self.quantity.quantize(_CENT, ROUND_HALF_EVEN) + 0, self.currency)

    def __add__(self, other: "Money") -> "Money":
        if other.currency != self.currency:
            raise CurrencyMismatch(f"{self} and {other} are in different currencies")
        return Money(self.quantity + other.quantity, self.currency)

    def __sub__(self, other: "Money") -> "Money":
        return self + -other

    def __neg__(self) -> "Money":
        return Money(-self.quantity, self.currency)

    def __mul__(self, factor: Any) -> "Money":
        return Money(self.quantity * factor, self.currency)

    def __str__(self) -> str:
        return f"{self.rounded().quantity} {self.currency}"


@dataclass(frozen=True, init=False)
class Balance:
    _amounts: tuple[Money, ...]

    def __init__(self, amounts: Iterable[Money] = ()) -> None:
        sums: dict[str, Money] = {}
        for amount in amounts:
            sums[amount.currency] = sums.get(amount.currency, amount * 0) + amount
        held = tuple(amount for _, amount in sorted(sums.items()) if amount.quantity)
        object.__setattr__(self, "_amounts", held)

    def __add__(self, other: "Money | Balance") -> "Balance":
        return Balance([*self, other] if isinstance(other, Money) else [*self, *other])

    def __getitem__(self, currency: str) -> Money:
        return next(
            (held for held in self if held.currency == currency), Money(Decimal(0), currency)
        )

    def __iter__(self) -> Iterator[Money]:
        return iter(self._amounts)

    def __bool__(self) -> bool:
        return bool(self._amounts)

    def __str__(self) -> str:
        return ", ".join(map(str, self)) or "0"
