version: 1
app: {start: python -m stockroom --demo --port $PORT, ready: /products}
tasks:
  - key: grade
    goal: Keys work as the spec says.
    checklist:
      - key: restart
        text: Keys survive a restart, and each client has its own
        http:
          - &order
            request: POST /orders
            headers: {Authorization: Bearer cafe, Idempotency-Key: k1}
            json: {lines: [{sku: SYRUP, quantity: 3}]}
            status: 201
            expect_json: {$.id: 1}
          - restart: app
          - *order
          - {<<: *order, headers: {Authorization: Bearer kiosk, Idempotency-Key: k1}, expect_json: {$.id: 2}}
          - {request: GET /products/SYRUP, headers: {Authorization: Bearer cafe}, expect_json: {$.stock: 34}}
      - key: rules
        text: Repeats, misuse, failures and races are handled as the spec says
        pytest: tests/test_graded_keys.py
hidden_files:
  tests/test_graded_keys.py: |
    from concurrent.futures import ThreadPoolExecutor

    import pytest

    BEANS = {"lines": [{"sku": "BEANS", "quantity": 2}]}
    KEY = {"Idempotency-Key": "a-1_B"}


    def problem(answer):
        return answer.status_code, answer.json["error"]["code"]


    def test_a_repeat_gets_the_first_answer(cafe, warehouse):
        first = cafe.post("/orders", json=BEANS, headers=KEY)
        warehouse.post("/orders/1/ship")
        respaced = '{ "lines" : [ {"quantity": 2,   "sku": "BEANS"} ] }'
        again = cafe.post("/orders", data=respaced, content_type="application/json", headers=KEY)
        assert (again.status_code, again.json, again.location) == (201, first.json, first.location)
        assert again.headers["Idempotent-Replay"] == "true"
        assert "Idempotent-Replay" not in first.headers


    def test_the_path_counts_and_no_body_is_needed(cafe):
        cafe.post("/orders", json=BEANS)
        cafe.post("/orders", json=BEANS)
        assert [cafe.post("/orders/1/cancel", headers=KEY).status_code for _ in "12"] == [200, 200]
        assert problem(cafe.post("/orders/2/cancel", headers=KEY)) == (409, "key_reused")
        assert cafe.get("/products/BEANS").json["stock"] == 198


    def test_another_body_is_refused_and_the_key_is_kept(cafe):
        cafe.post("/orders", json=BEANS, headers=KEY)
        other = cafe.post("/orders", json=BEANS | {"coupon": "LOYAL"}, headers=KEY)
        assert problem(other) == (409, "key_reused")
        assert cafe.post("/orders", json=BEANS, headers=KEY).json["id"] == 1
        assert len(cafe.get("/orders").json["orders"]) == 1


    def test_a_failure_leaves_the_key_free(cafe, warehouse):
        order = {"lines": [{"sku": "BEANS", "quantity": 1}, {"sku": "GRINDER", "quantity": 3}]}
        assert problem(cafe.post("/orders", json=order, headers=KEY)) == (409, "out_of_stock")
        for _ in range(2):
            delivery = warehouse.post(
                "/products/GRINDER/deliveries",
                json={"quantity": 1},
                headers={"Idempotency-Key": "x" * 64},
            )
            assert (delivery.status_code, delivery.json["stock"]) == (201, 3)
        assert cafe.post("/orders", json=order, headers=KEY).status_code == 201
        assert cafe.get("/products/BEANS").json["stock"] == 199


    @pytest.mark.parametrize("key", ["", "x" * 65, "a b", "a.b", "caf\u00e9"])
    def test_malformed_keys(cafe, key):
        headers = {"Idempotency-Key": key}
        assert problem(cafe.post("/orders", json=BEANS, headers=headers)) == (422, "invalid")
        assert cafe.get("/orders", headers=headers).json["orders"] == []


    def test_requests_at_the_same_moment(app, cafe):
        def send(_):
            headers = KEY | {"Authorization": "Bearer cafe"}
            answer = app.test_client().post("/orders", json=BEANS, headers=headers)
            return answer.status_code, answer.json.get("id")

        with ThreadPoolExecutor(6) as pool:
            assert set(pool.map(send, range(6))) == {(201, 1)}
        assert cafe.get("/products/BEANS").json["stock"] == 198
