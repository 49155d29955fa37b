import pytest


def basket(**quantities):
    return {"lines": [{"sku": sku, "quantity": count} for sku, count in quantities.items()]}


def test_an_order_is_priced_and_takes_stock(cafe):
    order = cafe.post("/orders", json=basket(BEANS=2, CUPS=3) | {"coupon": "WELCOME"}).json
    assert [line["amount"] for line in order["lines"]] == [3330, 899]
    assert order["total"] == 4724
    assert cafe.get("/products/BEANS").json["stock"] == 198


def test_a_large_order_ships_free(cafe):
    assert cafe.post("/quotes", json=basket(BEANS=6)).json["shipping"] == 0


def test_a_shortage_orders_nothing(cafe):
    answer = cafe.post("/orders", json=basket(BEANS=1, GRINDER=3))
    assert (answer.status_code, answer.json["error"]["code"]) == (409, "out_of_stock")
    assert cafe.get("/products/BEANS").json["stock"] == 200


@pytest.mark.parametrize("body", [[], basket(), basket(TEA=1), basket(CUPS=0), basket(CUPS=True)])
def test_bad_orders_are_refused(cafe, body):
    assert cafe.post("/orders", json=body).status_code == 422


def test_cancelling_restores_stock_once(cafe, warehouse):
    cafe.post("/orders", json=basket(SYRUP=4))
    assert cafe.post("/orders/1/cancel").json["status"] == "cancelled"
    assert cafe.post("/orders/1/cancel").status_code == 409
    trail = warehouse.get("/products/SYRUP/movements").json["movements"]
    assert [movement["change"] for movement in trail] == [-4, 4]


def test_orders_are_private(app, cafe, kiosk):
    cafe.post("/orders", json=basket(CUPS=1))
    assert kiosk.get("/orders/1").status_code == 404
    assert cafe.post("/orders/1/ship").status_code == 403
    assert app.test_client().get("/orders").status_code == 401


def test_orders_come_in_pages(cafe):
    for _ in range(3):
        cafe.post("/orders", json=basket(CUPS=1))
    assert cafe.get("/orders?limit=2").json["next"] == 2
    assert [order["id"] for order in cafe.get("/orders?after=2").json["orders"]] == [3]


def test_sales_count_what_has_shipped(cafe, warehouse):
    cafe.post("/orders", json=basket(CUPS=2))
    cafe.post("/orders", json=basket(BEANS=1))
    warehouse.post("/orders/1/ship")
    assert warehouse.get("/reports/sales").json["revenue"] == 666
