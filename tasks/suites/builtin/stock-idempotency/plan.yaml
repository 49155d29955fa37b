version: 1
title: Requests that are safe to retry
app: {start: python -m stockroom --demo --port $PORT, ready: /products}
flows:
  ordered:
    - &order
      request: POST /orders
      headers: {Authorization: Bearer cafe, Idempotency-Key: first}
      json: {lines: [{sku: BEANS, quantity: 2}]}
      status: 201
tasks:
  - key: replay
    goal: Answer a repeated POST from what was stored for its key.
    checklist:
      - key: once
        text: A repeated order is placed once, even after a restart
        given: ordered
        http:
          - restart: app
          - {<<: *order, expect_json: {$.id: 1}}
          - {request: GET /products/BEANS, headers: {Authorization: Bearer cafe}, expect_json: {$.stock: 198}}
  - key: misuse
    goal: Refuse malformed keys, and keys that come with another request.
    needs: replay
    checklist:
      - key: refused
        text: Another body answers 409, and a malformed key 422
        given: ordered
        http:
          - <<: *order
            json: {lines: [{sku: CUPS, quantity: 1}]}
            status: 409
            expect_json: {$.error.code: key_reused}
          - {<<: *order, headers: {Authorization: Bearer cafe, Idempotency-Key: not valid}, status: 422}
  - key: everywhere
    goal: Cover every POST, and leave the key of a failed request free.
    needs: replay
    checklist:
      - key: deliveries
        text: A delivery that failed can be sent again, and then counts once
        http:
          - &delivery
            request: POST /products/SYRUP/deliveries
            headers: {Authorization: Bearer warehouse, Idempotency-Key: pallet-7}
            json: {quantity: 0}
            status: 422
          - {<<: *delivery, json: {quantity: 5}, status: 201}
          - {<<: *delivery, json: {quantity: 5}, status: 201, expect_json: {$.stock: 45}}
