from pathlib import Path

import pytest
from flask import Flask
from flask.testing import FlaskClient

from shop import create_app


@pytest.fixture
def app(tmp_path: Path) -> Flask:
    return create_app(tmp_path / "shop.db")


@pytest.fixture
def client(app: Flask) -> FlaskClient:
    return app.test_client()
