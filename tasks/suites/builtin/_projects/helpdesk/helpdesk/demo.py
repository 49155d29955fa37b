"""Example data. Each user's password is their login."""

from flask import Flask
from werkzeug.security import generate_password_hash

from .database import connection

USERS = [
    (1, "support", "Support Desk", True),
    (2, "accounts", "Accounts Desk", True),
    (3, "bakery", "Corner Bakery", False),
    (4, "garage", "Hill Garage", False),
]
TICKETS = [
    (3, "Printer jams", "The receipt printer jams every morning.", "open"),
    (4, "Invoice is missing", "We never got the invoice for March.", "open"),
    (3, "Card reader offline", "It shows a red light.", "answered"),
    (4, "Wrong tax rate", "Tyres are taxed twice.", "open"),
    (3, "New till", "We want a second till.", "closed"),
    (4, "Password reset", "The link has expired.", "open"),
    (3, "Slow reports", "The weekly report takes minutes.", "open"),
    (4, "Scanner beeps twice", "Each item is added twice.", "answered"),
    (3, "Change of address", "We move next month.", "open"),
    (4, "Refund not shown", "A refund is missing from the totals.", "closed"),
    (3, "Drawer sticks", "The cash drawer will not open.", "open"),
    (4, "Export to spreadsheet", "Can we export our sales?", "open"),
]
REPLIES = [(3, 1, "Please restart the router."), (8, 1, "Try the other cable.")]


def fill(app: Flask) -> None:
    with app.app_context(), connection() as db:
        if db.execute("SELECT 1 FROM users").fetchone():
            return
        for user_id, login, name, is_staff in USERS:
            # These passwords are public, so a slow hash would protect nothing.
            hashed = generate_password_hash(login, "pbkdf2:sha256:1")
            db.execute(
                "INSERT INTO users (id, login, name, password_hash, is_staff) VALUES (?,?,?,?,?)",
                (user_id, login, name, hashed, is_staff),
            )
        db.executemany(
            "INSERT INTO tickets (customer_id, subject, body, status) VALUES (?, ?, ?, ?)", TICKETS
        )
        db.executemany("INSERT INTO replies (ticket_id, author_id, body) VALUES (?, ?, ?)", REPLIES)
