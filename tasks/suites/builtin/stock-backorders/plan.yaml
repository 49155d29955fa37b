version: 1
title: Orders that wait for stock
app: {start: python -m stockroom --demo --port $PORT, ready: /products}
flows:
  waiting:
    - request: POST /orders
      headers: &cafe {Authorization: Bearer cafe}
      json: {lines: [{sku: GRINDER, quantity: 3}], wait: true}
      status: 201
tasks:
  - key: wait
    goal: Accept orders that wait, list them, and show what they want.
    checklist:
      - key: waits
        text: A waiting order takes no stock
        given: waiting
        http:
          - {request: "GET /orders?status=waiting", headers: *cafe, expect_json: {$.orders: {count: 1}}}
          - {request: GET /products/GRINDER, headers: *cafe, expect_json: {$.stock: 2, $.wanted: 3}}
  - key: fill
    goal: Fill waiting orders as soon as that is possible.
    needs: wait
    checklist:
      - key: filled
        text: A delivery fills the order
        given: waiting
        http:
          - request: POST /products/GRINDER/deliveries
            headers: {Authorization: Bearer warehouse}
            json: {quantity: 4}
            expect_json: {$.stock: 3, $.wanted: 0}
          - {request: GET /orders/1, headers: *cafe, expect_json: {$.status: placed}}
  - key: queue
    goal: Keep the queue fair, and let waiting orders be cancelled.
    needs: fill
    checklist:
      - key: no-jumping
        text: A new order must wait its turn, until the older one is cancelled
        given: waiting
        http:
          - &small
            request: POST /orders
            headers: {Authorization: Bearer kiosk}
            json: {lines: [{sku: GRINDER, quantity: 1}]}
            status: 409
          - {request: POST /orders/1/cancel, headers: *cafe, status: 200}
          - {<<: *small, status: 201}
