"""Goods that come back, and their refunds."""

from collections import Counter
from dataclasses import dataclass

from . import stock
from .database import connection
from .errors import ApiError, invalid
from .orders import Order
from .pricing import Line


@dataclass(frozen=True)
class Return:
    id: int
    damaged: bool
    lines: list[Line]
    refund: int


def of(order: Order) -> list[Return]:
    rows = connection().execute("SELECT * FROM returns WHERE order_id = ? ORDER BY id", (order.id,))
    return [
        Return(row["id"], bool(row["damaged"]), _lines(row["id"]), row["refund"]) for row in rows
    ]


def accept(order: Order, quantities: dict[str, int], damaged: bool) -> Return:
    if order.status != "shipped":
        raise ApiError(409, "wrong_status", f"Order {order.id} has not shipped.")
    bought = {line.sku: line for line in order.quote.lines}
    if strangers := quantities.keys() - bought.keys():
        raise invalid(f"The order has no {min(strangers)}.")
    back: Counter[str] = Counter()
    for earlier in of(order):
        back.update({line.sku: line.quantity for line in earlier.lines})
    lines = [_refunded(bought[sku], back[sku], count) for sku, count in sorted(quantities.items())]
    back.update(quantities)
    refund = sum(line.amount for line in lines)
    if all(back[sku] == line.quantity for sku, line in bought.items()):
        refund += order.quote.shipping
    return _store(order, damaged, lines, refund)


def _refunded(bought: Line, before: int, count: int) -> Line:
    if before + count > bought.quantity:
        raise ApiError(
            409, "too_many", f"Only {bought.quantity - before} of {bought.sku} are left."
        )
    due = bought.amount * (before + count) // bought.quantity
    return Line(bought.sku, count, due - bought.amount * before // bought.quantity)


def _store(order: Order, damaged: bool, lines: list[Line], refund: int) -> Return:
    db = connection()
    insert = "INSERT INTO returns (order_id, damaged, refund) VALUES (?, ?, ?) RETURNING id"
    return_id = db.execute(insert, (order.id, damaged, refund)).fetchone()["id"]
    for line in lines:
        values = (return_id, line.sku, line.quantity, line.amount)
        db.execute("INSERT INTO return_lines VALUES (?, ?, ?, ?)", values)
        if not damaged:
            stock.move(line.sku, line.quantity, f"return {return_id}")
    return Return(return_id, damaged, lines, refund)


def _lines(return_id: int) -> list[Line]:
    query = "SELECT sku, quantity, amount FROM return_lines WHERE return_id = ? ORDER BY sku"
    return [Line(**row) for row in connection().execute(query, (return_id,))]
