"""A small tea shop."""

from __future__ import annotations

from pathlib import Path

from flask import Flask

from shop import catalogue, database


def create_app(database_path: Path | None = None) -> Flask:
    app = Flask(__name__)
    database.attach(app, database_path or Path(app.instance_path, "shop.db"))
    app.register_blueprint(catalogue.pages)
    return app
