"""One SQLite connection for each request."""

from __future__ import annotations

import sqlite3
from pathlib import Path

from flask import Flask, current_app, g

SCHEMA = Path(__file__).with_name("schema.sql")


def attach(app: Flask, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    app.config["DATABASE"] = path
    app.teardown_appcontext(_close)
    with app.app_context():
        connection().executescript(SCHEMA.read_text(encoding="utf-8"))


def connection() -> sqlite3.Connection:
    if "database" not in g:
        g.database = sqlite3.connect(current_app.config["DATABASE"])
        g.database.row_factory = sqlite3.Row
    opened: sqlite3.Connection = g.database
    return opened


def _close(_error: BaseException | None) -> None:
    if opened := g.pop("database", None):
        opened.close()
