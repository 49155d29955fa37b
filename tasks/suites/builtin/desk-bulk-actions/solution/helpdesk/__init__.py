"""Support tickets for a small company."""

import secrets
from pathlib import Path

from flask import Flask

from . import auth, bulk, database, exports, tickets


def create_app(data_dir: Path | str = "instance") -> Flask:
    folder = Path(data_dir).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    app = Flask(__name__)
    app.config.update(
        DATABASE=folder / "helpdesk.sqlite3",
        SECRET_KEY=_secret_key(folder / "secret"),
        SESSION_COOKIE_SAMESITE="Strict",
    )
    database.install(app)
    for module in (auth, tickets, bulk, exports):
        app.register_blueprint(module.blueprint)
    return app


def _secret_key(path: Path) -> str:
    """Kept on disk, so that a restart signs nobody out."""
    if not path.exists():
        path.write_text(secrets.token_hex(32))
    return path.read_text()
