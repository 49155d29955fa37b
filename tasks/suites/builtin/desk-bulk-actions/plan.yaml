version: 1
title: Acting on several tickets at once
app: {start: python -m helpdesk --demo --port $PORT, ready: /login}
flows:
  staff:
    - {request: POST /login, form: {login: support, password: support}, status: 302}
tasks:
  - key: endpoint
    goal: Add POST /tickets/bulk.
    checklist:
      - key: closes
        text: Staff can close a ticket through it, and an unknown action is refused
        given: staff
        http:
          - {request: POST /tickets/bulk, form: {action: close, ticket: 1}}
          - {request: GET /tickets.csv, body_contains: "1,Printer jams,closed"}
          - {request: POST /tickets/bulk, form: {action: burn, ticket: 1}, status: 400}
  - key: selecting
    goal: Add the checkboxes and the live count to the list.
    checklist:
      - key: counts
        text: The count follows the checkboxes
        given: staff
        browser:
          - goto: /
          - check: {role: checkbox, name: Select Drawer sticks}
          - expect: {test_id: selected, equals: 1 selected}
          - check: {role: checkbox, name: Select all}
          - expect: {test_id: selected, equals: 5 selected}
  - key: acting
    goal: Add the two buttons, and report what they changed.
    needs: [endpoint, selecting]
    checklist:
      - key: assigns
        text: The selected tickets become mine
        given: staff
        browser:
          - goto: /
          - check: {role: checkbox, name: Select all}
          - click: {role: button, name: Assign selected to me}
          - expect: {role: status, has_text: Tickets changed, contains: "Tickets changed: 5"}
          - expect: {test_id: ticket, has_text: Support Desk, count: 5}
