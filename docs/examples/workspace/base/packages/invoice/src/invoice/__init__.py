"""What a customer is asked to pay."""

from cart import total
from money import percent, show


def last_line(prices: list[int], tax: int) -> str:
    net = total(prices)
    return f"To pay: {show(net + percent(net, tax))}"
