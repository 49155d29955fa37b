from flask.testing import FlaskClient


def test_lists_the_teas_by_name(client: FlaskClient) -> None:
    page = client.get("/").text
    assert page.index("Assam") < page.index("Rooibos") < page.index("Sencha")


def test_shows_a_tea_with_its_price(client: FlaskClient) -> None:
    assert "€5.05 for 100 g" in client.get("/teas/3").text


def test_an_unknown_tea_is_not_found(client: FlaskClient) -> None:
    assert client.get("/teas/99").status_code == 404
