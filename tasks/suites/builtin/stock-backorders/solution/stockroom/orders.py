"""An order may wait for stock. It is placed, and then either shipped or cancelled."""

import sqlite3
from dataclasses import dataclass

from . import stock
from .clients import Client
from .database import connection
from .errors import ApiError, not_found
from .pricing import Line, Quote

STATUSES = ("waiting", "placed", "shipped", "cancelled")
_VISIBLE = "SELECT * FROM orders WHERE (:role = 'warehouse' OR client_id = :id)"


@dataclass(frozen=True)
class Order:
    id: int
    status: str
    quote: Quote


def place(client: Client, quote: Quote, may_wait: bool) -> Order:
    db = connection()
    insert = (
        "INSERT INTO orders (client_id, shipping, status) VALUES (?, ?, 'waiting') RETURNING id"
    )
    order_id = db.execute(insert, (client.id, quote.shipping)).fetchone()["id"]
    for line in quote.lines:
        db.execute(
            "INSERT INTO order_lines (order_id, sku, quantity, amount) VALUES (?, ?, ?, ?)",
            (order_id, line.sku, line.quantity, line.amount),
        )
    fill_waiting()
    order = find(client, order_id)
    if order.status == "waiting" and not may_wait:
        raise ApiError(409, "out_of_stock", "The goods are short, or promised to older orders.")
    return order


def fill_waiting() -> None:
    """Places each order that can be filled, the oldest first."""
    promised: set[str] = set()
    rows = connection().execute("SELECT * FROM orders WHERE status = 'waiting' ORDER BY id")
    for order in map(_order, rows.fetchall()):
        lines = order.quote.lines
        if all(line.sku not in promised and _is_in_stock(line) for line in lines):
            _settle(order, "placed", "waiting")
            for line in lines:
                stock.move(line.sku, -line.quantity, f"order {order.id}")
        else:
            promised.update(line.sku for line in lines)


def _is_in_stock(line: Line) -> bool:
    product = stock.product(line.sku)
    return product is not None and product.stock >= line.quantity


def find(client: Client, order_id: int) -> Order:
    values = vars(client) | {"order": order_id}
    row = connection().execute(f"{_VISIBLE} AND id = :order", values).fetchone()
    if row is None:
        raise not_found(f"order {order_id}")
    return _order(row)


def listed(client: Client, status: str | None, after: int, limit: int) -> list[Order]:
    rows = connection().execute(
        f"{_VISIBLE} AND id > :after AND (:status IS NULL OR status = :status)"
        " ORDER BY id LIMIT :limit",
        vars(client) | {"status": status, "after": after, "limit": limit},
    )
    return [_order(row) for row in rows]


def ship(order: Order) -> Order:
    return _settle(order, "shipped", "placed")


def cancel(order: Order) -> Order:
    cancelled = _settle(order, "cancelled", "placed", "waiting")
    if order.status == "placed":
        for line in order.quote.lines:
            stock.move(line.sku, line.quantity, f"order {order.id} cancelled")
    fill_waiting()
    return cancelled


def _settle(order: Order, status: str, *allowed: str) -> Order:
    if order.status not in allowed:
        raise ApiError(409, "wrong_status", f"Order {order.id} is {order.status}.")
    connection().execute("UPDATE orders SET status = ? WHERE id = ?", (status, order.id))
    return Order(order.id, status, order.quote)


def _order(row: sqlite3.Row) -> Order:
    query = "SELECT sku, quantity, amount FROM order_lines WHERE order_id = ? ORDER BY sku"
    lines = [Line(**line) for line in connection().execute(query, (row["id"],))]
    return Order(row["id"], row["status"], Quote(lines, row["shipping"]))
