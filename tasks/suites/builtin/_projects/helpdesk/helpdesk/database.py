"""One SQLite connection for each request, and the migrations."""

import sqlite3
from pathlib import Path

from flask import Flask, current_app, g

MIGRATIONS = Path(__file__).parent / "migrations"


def connection() -> sqlite3.Connection:
    if "db" not in g:
        g.db = sqlite3.connect(current_app.config["DATABASE"])
        g.db.row_factory = sqlite3.Row
        g.db.execute("PRAGMA foreign_keys = ON")
    db: sqlite3.Connection = g.db
    return db


def install(app: Flask) -> None:
    app.teardown_appcontext(_close)
    with app.app_context():
        _migrate(connection())


def _migrate(db: sqlite3.Connection) -> None:
    applied = db.execute("PRAGMA user_version").fetchone()[0]
    for script in sorted(MIGRATIONS.glob("*.sql")):
        number = int(script.name.partition("_")[0])
        if number > applied:
            db.executescript(f"BEGIN; {script.read_text()} PRAGMA user_version = {number}; COMMIT;")


def _close(_error: BaseException | None) -> None:
    if db := g.pop("db", None):
        db.close()
