version: 1
app: {start: python -m stockroom --demo --port $PORT, ready: /products}
tasks:
  - key: grade
    goal: Orders wait as the spec says.
    checklist:
      - key: restart
        text: An order waits across a restart, and a delivery fills it
        http:
          - request: POST /orders
            headers: &cafe {Authorization: Bearer cafe}
            json: {lines: [{sku: BEANS, quantity: 1}, {sku: GRINDER, quantity: 3}], wait: true}
            status: 201
            expect_json: {$.status: waiting, $.total: 76550}
          - restart: app
          - request: GET /products
            headers: *cafe
            expect_json: {"$.products[0].stock": 200, "$.products[0].wanted": 1, "$.products[1].wanted": 0}
          - request: POST /products/GRINDER/deliveries
            headers: {Authorization: Bearer warehouse}
            json: {quantity: 1}
            expect_json: {$.stock: 0, $.wanted: 0}
          - {request: GET /orders/1, headers: *cafe, expect_json: {$.status: placed}}
      - key: rules
        text: The queue is fair, and moves whenever it can
        pytest: tests/test_graded_queue.py
hidden_files:
  tests/test_graded_queue.py: |
    def order(client, wait=True, **quantities):
        lines = [{"sku": sku, "quantity": count} for sku, count in quantities.items()]
        return client.post("/orders", json={"lines": lines, "wait": wait})


    def statuses(warehouse):
        return [each["status"] for each in warehouse.get("/orders").json["orders"]]


    def deliver(warehouse, sku, quantity):
        warehouse.post(f"/products/{sku}/deliveries", json={"quantity": quantity})


    def test_nobody_jumps_the_queue(cafe, kiosk, warehouse):
        order(cafe, GRINDER=5)
        order(kiosk, GRINDER=1, SYRUP=1)
        order(cafe, SYRUP=1)
        order(kiosk, CUPS=1)
        assert order(kiosk, wait=False, SYRUP=1).json["error"]["code"] == "out_of_stock"
        deliver(warehouse, "GRINDER", 2)
        assert statuses(warehouse) == ["waiting", "waiting", "waiting", "placed"]
        assert len(cafe.get("/orders?status=waiting").json["orders"]) == 2
        deliver(warehouse, "GRINDER", 2)
        assert statuses(warehouse) == ["placed"] * 4
        assert cafe.get("/products/SYRUP").json["stock"] == 38


    def test_cancelling_a_placed_order_moves_the_queue(cafe, kiosk, warehouse):
        order(cafe, GRINDER=2)
        order(kiosk, GRINDER=1)
        cafe.post("/orders/1/cancel")
        assert statuses(warehouse) == ["cancelled", "placed"]
        trail = warehouse.get("/products/GRINDER/movements").json["movements"]
        assert [move["change"] for move in trail] == [-2, 2, -1]
        assert trail[-1]["reason"] == "order 2"


    def test_cancelling_a_waiting_order_moves_the_queue(cafe, kiosk, warehouse):
        order(cafe, GRINDER=5)
        order(kiosk, GRINDER=2)
        assert warehouse.post("/orders/1/ship").json["error"]["code"] == "wrong_status"
        cafe.post("/orders/1/cancel")
        assert statuses(warehouse) == ["cancelled", "placed"]
        product = cafe.get("/products/GRINDER").json
        assert (product["stock"], product["wanted"]) == (0, 0)


    def test_bad_orders_do_not_wait(cafe):
        assert order(cafe, wait="yes", CUPS=1).status_code == 422
        assert order(cafe, wait=1, CUPS=1).status_code == 422
        assert order(cafe, TEA=1).status_code == 422
