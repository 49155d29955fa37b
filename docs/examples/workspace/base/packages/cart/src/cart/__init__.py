"""What a customer is about to buy."""

from money import percent


def total(prices: list[int]) -> int:
    """Three things or more cost a tenth less."""
    full = sum(prices)
    return full - percent(full, 10) if len(prices) >= 3 else full
