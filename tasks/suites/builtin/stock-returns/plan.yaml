version: 1
title: Returns
app: {start: python -m stockroom --demo --port $PORT, ready: /products}
flows:
  returned:
    - request: POST /orders
      headers: &cafe {Authorization: Bearer cafe}
      json: {lines: [{sku: BEANS, quantity: 3}]}
    - {request: POST /orders/1/ship, headers: &warehouse {Authorization: Bearer warehouse}}
    - &return
      request: POST /orders/1/returns
      headers: *cafe
      json: {lines: [{sku: BEANS, quantity: 2}]}
      status: 201
tasks:
  - key: accept
    goal: Accept returns, refuse those that the spec refuses, and restock the goods.
    checklist:
      - key: restocks
        text: Goods go back into stock, and no more than were bought
        given: returned
        http:
          - {<<: *return, status: 409, expect_json: {$.error.code: too_many}}
          - {request: GET /products/BEANS, headers: *cafe, expect_json: {$.stock: 199}}
  - key: refund
    goal: Work out refunds, list an order's returns, and show what it had refunded.
    needs: accept
    checklist:
      - key: refunds
        text: The last return refunds the shipping too
        given: returned
        http:
          - {<<: *return, json: {lines: [{sku: BEANS, quantity: 1}]}, expect_json: {$.refund: 2345}}
          - {request: GET /orders/1, headers: *cafe, expect_json: {$.refunded: 6045}}
          - {request: GET /orders/1/returns, headers: *cafe, expect_json: {$.returns: {count: 2}}}
  - key: report
    goal: Make the sales report net of returns.
    needs: refund
    checklist:
      - key: net-sales
        text: Returned goods are not counted as sold
        given: returned
        http:
          - {request: GET /reports/sales, headers: *warehouse, expect_json: {$.revenue: 1850}}
