version: 1
title: Internal notes
app: {start: python -m helpdesk --demo --port $PORT, ready: /login}
flows:
  staff:
    - {request: POST /login, form: {login: support, password: support}, status: 302}
tasks:
  - key: store
    goal: Store notes, from staff alone, and leave the ticket's status as it was.
    checklist:
      - key: no-answer
        text: A note leaves the ticket open, and a customer may not write one
        given: staff
        http:
          - {request: POST /tickets/1/replies, form: {body: Old model, internal: "on"}}
          - {request: GET /tickets.csv, body_contains: "1,Printer jams,open,1"}
          - session: customer
          - {request: POST /login, form: {login: bakery, password: bakery}}
          - {request: POST /tickets/1/replies, form: {body: Psst, internal: "on"}, status: 403}
  - key: staff-view
    goal: Let staff write and read notes, on the page and in the transcript.
    needs: store
    checklist:
      - key: marked
        text: A note is marked as one
        given: staff
        browser:
          - goto: /tickets/1
          - fill: {label: Message, value: Out of warranty}
          - check: {label: Internal note}
          - click: {role: button, name: Send}
          - expect: {role: article, has_text: Out of warranty, contains: Internal note}
          - {request: GET /tickets/1/transcript.txt, body_contains: "Support Desk (internal):"}
  - key: customer-view
    goal: Keep notes from customers.
    needs: store
    checklist:
      - key: unseen
        text: The customer's page shows no note
        given: staff
        browser:
          - {request: POST /tickets/3/replies, form: {body: Out of warranty, internal: "on"}}
          - session: customer
          - {request: POST /login, form: {login: bakery, password: bakery}}
          - goto: /tickets/3
          - expect: {role: main, contains: restart the router, not_contains: warranty}
