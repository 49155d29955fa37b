"""The ordering API of a wholesaler."""

from pathlib import Path

from flask import Flask

from . import clients, database, errors, idempotency
from .api import orders, products, reports


def create_app(data_dir: Path | str = "instance") -> Flask:
    folder = Path(data_dir).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    app = Flask(__name__)
    app.config["DATABASE"] = folder / "stockroom.sqlite3"
    errors.install(app)
    database.install(app)
    app.before_request(clients.authenticate)
    idempotency.install(app)
    for module in (products, orders, reports):
        app.register_blueprint(module.blueprint)
    return app
