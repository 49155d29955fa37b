# The first task passes at the first attempt.
- - type: text
    text: I will read the tests and the database code first.
  - {type: tool_use, name: view, input: {path: tests/test_customers.py}}
  - {type: tool_use, name: view, input: {path: shop/database.py}}
  - {type: tool_use, name: view, input: {path: shop/schema.sql}}

- - type: text
    text: A unique column keeps an address to one account, even when two requests race.
  - type: tool_use
    name: edit
    input:
      path: shop/schema.sql
      old: INSERT OR IGNORE INTO products VALUES
      new: |-
        CREATE TABLE IF NOT EXISTS customers (
            id INTEGER PRIMARY KEY,
            email TEXT NOT NULL UNIQUE,
            password_hash TEXT NOT NULL
        );

        INSERT OR IGNORE INTO products VALUES
  - type: tool_use
    name: write
    input:
      path: shop/customers.py
      content: |
        """Customers' accounts, as they are stored."""

        from __future__ import annotations

        import sqlite3

        from werkzeug.security import generate_password_hash

        from shop.database import connection


        class EmailTaken(Exception):
            """The address already has an account."""


        def normalise_email(email: str) -> str:
            return email.strip().lower()


        def add(email: str, password: str) -> int:
            values = [normalise_email(email), generate_password_hash(password)]
            try:
                with connection() as db:
                    added = db.execute("INSERT INTO customers (email, password_hash) VALUES (?, ?)", values)
            except sqlite3.IntegrityError:
                raise EmailTaken(email) from None
            assert added.lastrowid is not None
            return added.lastrowid


        def email_of(customer_id: int) -> str | None:
            row = connection().execute("SELECT email FROM customers WHERE id = ?", [customer_id]).fetchone()
            return row["email"] if row else None
  - {type: tool_use, name: shell, input: {command: python -m pytest -q}}

- - type: text
    text: Customers are stored under their normalised address, with a salted hash of the password.
