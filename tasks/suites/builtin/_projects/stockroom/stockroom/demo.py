"""Example data. Each client's token is its name."""

from flask import Flask

from .clients import hash_token
from .database import connection

CLIENTS = [("cafe", "shop"), ("kiosk", "shop"), ("warehouse", "warehouse")]
PRODUCTS = [
    ("BEANS", "Coffee beans, 1 kg", 1850, 200),
    ("CUPS", "Paper cups, 50", 333, 500),
    ("GRINDER", "Burr grinder", 24900, 2),
    ("SYRUP", "Vanilla syrup", 649, 40),
]
COUPONS = [("WELCOME", 10), ("LOYAL", 3)]


def fill(app: Flask) -> None:
    with app.app_context(), connection() as db:
        if db.execute("SELECT 1 FROM clients").fetchone():
            return
        db.executemany(
            "INSERT INTO clients (name, token_hash, role) VALUES (?, ?, ?)",
            [(name, hash_token(name), role) for name, role in CLIENTS],
        )
        db.executemany("INSERT INTO products (sku, name, price, stock) VALUES (?,?,?,?)", PRODUCTS)
        db.executemany("INSERT INTO coupons (code, percent) VALUES (?, ?)", COUPONS)
