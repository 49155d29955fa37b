version: 1
title: Labels on tickets
app: {start: python -m helpdesk --demo --port $PORT, ready: /login}
flows:
  staff:
    - {request: POST /login, form: {login: support, password: support}, status: 302}
tasks:
  - key: keep
    goal: Let staff add labels to a ticket, with the spec's rules for a label and for customers.
    checklist:
      - key: rules
        text: A bad label answers 422, and a customer gets 403
        given: staff
        http:
          - {request: POST /tickets/1/labels, form: {label: two words}, status: 422}
          - session: customer
          - {request: POST /login, form: {login: bakery, password: bakery}}
          - {request: POST /tickets/1/labels, form: {label: urgent}, status: 403}
  - key: page
    goal: Show, add and remove labels on the ticket's page.
    needs: keep
    checklist:
      - key: add-and-remove
        text: A label can be added and removed
        given: staff
        browser:
          - goto: /tickets/1
          - fill: {label: New label, value: Hardware}
          - click: {role: button, name: Add label}
          - expect: {role: list, name: Labels, contains: hardware}
          - click: {role: button, name: Remove hardware}
          - expect: {role: button, name: Remove hardware, count: 0}
  - key: filter
    goal: Show labels in the list of tickets, and filter by them.
    needs: keep
    checklist:
      - key: filters
        text: A label in the list leads to its tickets
        given: staff
        browser:
          - {request: POST /tickets/11/labels, form: {label: hardware}}
          - {request: POST /tickets/1/labels, form: {label: hardware}}
          - goto: /
          - click: {role: link, name: hardware}
          - expect: {test_id: total, equals: 2 found}
