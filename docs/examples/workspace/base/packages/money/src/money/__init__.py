"""Amounts, in cents."""


def percent(cents: int, rate: int) -> int:
    """To the nearest cent, and half a cent upwards."""
    return (cents * rate + 50) // 100


def show(cents: int) -> str:
    return f"{cents // 100}.{cents % 100:02}"
