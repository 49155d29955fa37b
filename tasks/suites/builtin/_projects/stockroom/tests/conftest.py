import pytest

from stockroom import create_app, demo


@pytest.fixture
def app(tmp_path):
    app = create_app(tmp_path)
    demo.fill(app)
    return app


def client_with(app, token):
    client = app.test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {token}"
    return client


@pytest.fixture
def cafe(app):
    return client_with(app, "cafe")


@pytest.fixture
def kiosk(app):
    return client_with(app, "kiosk")


@pytest.fixture
def warehouse(app):
    return client_with(app, "warehouse")
