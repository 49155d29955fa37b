version: 1
app: {start: python -m stockroom --demo --port $PORT, ready: /products}
tasks:
  - key: grade
    goal: Returns work as the spec says.
    checklist:
      - key: to-the-cent
        text: Refunds of a discounted line add up to what was paid, across a restart
        http:
          - request: POST /orders
            headers: &cafe {Authorization: Bearer cafe}
            json: {lines: [{sku: CUPS, quantity: 3}], coupon: WELCOME}
          - {request: POST /orders/1/ship, headers: {Authorization: Bearer warehouse}}
          - &return
            request: POST /orders/1/returns
            headers: *cafe
            json: {lines: [{sku: CUPS, quantity: 1}]}
            status: 201
            expect_json: {$.refund: 299, $.damaged: false}
          - restart: app
          - {<<: *return, expect_json: {$.refund: 300}}
          - {<<: *return, expect_json: {$.refund: 795, "$.lines[0].amount": 300}}
          - request: GET /orders
            headers: *cafe
            expect_json: {"$.orders[0].refunded": 1394, "$.orders[0].total": 1394, "$.orders[0].status": shipped}
      - key: rules
        text: Refusals, stock, the list and the report are as the spec says
        pytest: tests/test_graded_returns.py
hidden_files:
  tests/test_graded_returns.py: |
    import pytest

    URL = "/orders/1/returns"


    def lines(*pairs, **more):
        return {"lines": [{"sku": sku, "quantity": count} for sku, count in pairs], **more}


    def problem(answer):
        return answer.status_code, answer.json["error"]["code"]


    @pytest.fixture(autouse=True)
    def shipped(cafe, warehouse):
        cafe.post("/orders", json=lines(("BEANS", 2), ("SYRUP", 3)))
        warehouse.post("/orders/1/ship")


    @pytest.mark.parametrize(
        ("body", "expected"),
        [
            (lines(), (422, "invalid")),
            (lines(("BEANS", -1)), (422, "invalid")),
            (lines(("BEANS", 1), ("CUPS", 1)), (422, "invalid")),
            (lines(("BEANS", 1), damaged="yes"), (422, "invalid")),
            (lines(("BEANS", 1), ("SYRUP", 2), ("SYRUP", 2)), (409, "too_many")),
        ],
    )
    def test_a_refusal_changes_nothing(cafe, body, expected):
        assert problem(cafe.post(URL, json=body)) == expected
        assert cafe.get(URL).json["returns"] == []
        assert cafe.get("/products/BEANS").json["stock"] == 198


    def test_who_may_return_and_when(cafe, kiosk, warehouse):
        one = lines(("BEANS", 1))
        assert problem(warehouse.post(URL, json=one)) == (403, "forbidden")
        assert problem(kiosk.post(URL, json=one)) == (404, "not_found")
        assert kiosk.get(URL).status_code == 404
        assert cafe.post("/orders", json=one).json["refunded"] == 0
        assert problem(cafe.post("/orders/2/returns", json=one)) == (409, "wrong_status")


    def test_damaged_goods_are_refunded_but_not_restocked(cafe, warehouse):
        first = cafe.post(URL, json=lines(("BEANS", 2), damaged=True)).json
        assert problem(cafe.post(URL, json=lines(("BEANS", 1)))) == (409, "too_many")
        second = cafe.post(URL, json=lines(("SYRUP", 3))).json
        assert (first["damaged"], first["refund"], second["refund"]) == (True, 3700, 1947 + 495)
        assert warehouse.get(URL).json["returns"] == [first, second]
        assert cafe.get("/products/BEANS").json["stock"] == 198
        last = warehouse.get("/products/SYRUP/movements").json["movements"][-1]
        assert (last["change"], last["reason"]) == (3, f"return {second['id']}")


    def test_the_report_is_net(cafe, kiosk, warehouse):
        kiosk.post("/orders", json=lines(("SYRUP", 1)))
        warehouse.post("/orders/2/ship")
        answer = cafe.post(URL, json=lines(("SYRUP", 1), ("BEANS", 2))).json
        assert [line["sku"] for line in answer["lines"]] == ["BEANS", "SYRUP"]
        cafe.post(URL, json=lines(("SYRUP", 2), damaged=True))
        report = warehouse.get("/reports/sales").json
        rows = [(row["sku"], row["units"], row["revenue"]) for row in report["products"]]
        assert (rows, report["revenue"]) == ([("BEANS", 0, 0), ("SYRUP", 1, 649)], 649)
