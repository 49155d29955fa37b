"""Products, and how many of each are on the shelves."""

from dataclasses import dataclass

from .database import connection
from .errors import ApiError

_PRODUCTS = """
    SELECT *, (SELECT coalesce(sum(quantity), 0)
               FROM order_lines JOIN orders ON orders.id = order_id
               WHERE status = 'waiting' AND order_lines.sku = products.sku) AS wanted
    FROM products
"""


@dataclass(frozen=True)
class Product:
    sku: str
    name: str
    price: int
    stock: int
    wanted: int


@dataclass(frozen=True)
class Movement:
    change: int
    reason: str


def products() -> list[Product]:
    return [Product(**row) for row in connection().execute(f"{_PRODUCTS} ORDER BY sku")]


def product(sku: str) -> Product | None:
    row = connection().execute(f"{_PRODUCTS} WHERE sku = ?", (sku,)).fetchone()
    return Product(**row) if row else None


def move(sku: str, change: int, reason: str) -> None:
    db = connection()
    update = "UPDATE products SET stock = stock + :change WHERE sku = :sku AND stock + :change >= 0"
    if not db.execute(update, {"sku": sku, "change": change}).rowcount:
        raise ApiError(409, "out_of_stock", f"There is not enough of {sku}.")
    db.execute(
        "INSERT INTO movements (sku, change, reason) VALUES (?, ?, ?)", (sku, change, reason)
    )


def movements(sku: str) -> list[Movement]:
    query = "SELECT change, reason FROM movements WHERE sku = ? ORDER BY id"
    return [Movement(**row) for row in connection().execute(query, (sku,))]
