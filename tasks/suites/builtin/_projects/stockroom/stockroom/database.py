"""One connection and one transaction for each request, and the migrations."""

import sqlite3
from pathlib import Path

from flask import Flask, Response, current_app, g, request

MIGRATIONS = Path(__file__).parent / "migrations"


def connection() -> sqlite3.Connection:
    if "db" not in g:
        g.db = sqlite3.connect(current_app.config["DATABASE"], timeout=30)
        g.db.row_factory = sqlite3.Row
        g.db.execute("PRAGMA foreign_keys = ON")
    db: sqlite3.Connection = g.db
    return db


def install(app: Flask) -> None:
    app.before_request(_begin)
    app.after_request(_finish)
    app.teardown_appcontext(_close)
    with app.app_context():
        _migrate(connection())


def _migrate(db: sqlite3.Connection) -> None:
    applied = db.execute("PRAGMA user_version").fetchone()[0]
    for script in sorted(MIGRATIONS.glob("*.sql")):
        number = int(script.name.partition("_")[0])
        if number > applied:
            db.executescript(f"BEGIN; {script.read_text()} PRAGMA user_version = {number}; COMMIT;")


def _begin() -> None:
    # Writers take turns, so that two orders cannot both get the last unit.
    connection().execute("BEGIN" if request.method == "GET" else "BEGIN IMMEDIATE")


def _finish(response: Response) -> Response:
    if response.status_code < 400:
        connection().commit()
    return response


def _close(_error: BaseException | None) -> None:
    if db := g.pop("db", None):
        db.close()
