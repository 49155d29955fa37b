import pytest

from helpdesk import create_app, demo


@pytest.fixture
def app(tmp_path):
    app = create_app(tmp_path)
    demo.fill(app)
    return app


@pytest.fixture
def sign_in(app):
    def client_of(login):
        client = app.test_client()
        client.post("/login", data={"login": login, "password": login})
        return client

    return client_of
