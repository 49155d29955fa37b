"""Amounts, in cents."""


def percent(cents: int, rate: int) -> int:
    """To the nearest cent, and half a cent upwards."""
    return (cents * rate + 50) // 100


def show(cents: int) -> str:
    return f"{cents // 100}.{cents % 100:02}"


def split(cents: int, people: int) -> list[int]:
    """The first to be named pay the odd cents."""
    share, odd = divmod(cents, people)
    return [share + (place < odd) for place in range(people)]
