version: 1
title: A discount for large quantities
app: {start: python -m stockroom --demo --port $PORT, ready: /products}
tasks:
  - key: discount
    goal: Take the volume discount off large lines.
    checklist:
      - key: tiers
        text: Lines of 20 and of 100 units are cheaper
        http:
          - request: POST /quotes
            headers: &cafe {Authorization: Bearer cafe}
            json: {lines: [{sku: BEANS, quantity: 20}, {sku: CUPS, quantity: 100}, {sku: SYRUP, quantity: 19}]}
            expect_json: {"$.lines[0].amount": 35150, "$.lines[1].amount": 30636, "$.lines[2].amount": 12331}
      - key: with-coupon
        text: A large order with the 10% coupon is priced correctly
        http:
          - request: POST /orders
            headers: *cafe
            json: {lines: [{sku: BEANS, quantity: 40}], coupon: WELCOME}
            status: 201
            expect_json: {$.shipping: 0, $.total: 63270}
