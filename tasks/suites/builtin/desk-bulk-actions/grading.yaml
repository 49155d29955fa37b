version: 1
app: {start: python -m helpdesk --demo --port $PORT, ready: /login}
flows:
  staff:
    - {request: POST /login, form: {login: support, password: support}, status: 302}
tasks:
  - key: grade
    goal: Bulk actions work as the spec says.
    checklist:
      - key: selecting
        text: The count, the buttons and "Select all" follow the rows
        given: staff
        browser:
          - goto: /?status=answered
          - expect: {test_id: selected, equals: 0 selected}
          - expect: {css: "button:disabled:has-text('Close selected'), :disabled[value='Close selected']", count: 1}
          - check: {role: checkbox, name: Select all}
          - expect: {test_id: selected, equals: 2 selected}
          - uncheck: {role: checkbox, name: Select Card reader offline}
          - expect: {test_id: selected, equals: 1 selected}
          - expect: {role: checkbox, name: Select all, checked: false}
          - check: {role: checkbox, name: Select Card reader offline}
          - expect: {role: checkbox, name: Select all, checked: true}
          - uncheck: {role: checkbox, name: Select all}
          - expect: {test_id: selected, equals: 0 selected}
          - expect: {css: "button:disabled:has-text('Assign selected to me'), :disabled[value='Assign selected to me']", count: 1}
      - key: acting
        text: The list comes back as it was, and says once what changed
        given: staff
        browser:
          - {request: POST /tickets/1/assignee, form: {assignee: 1}}
          - goto: /?q=e&status=open&page=2
          - check: {role: checkbox, name: Select Printer jams}
          - check: {role: checkbox, name: Select Wrong tax rate}
          - click: {role: button, name: Assign selected to me}
          - expect: {role: status, has_text: Tickets changed, contains: "Tickets changed: 1"}
          - expect: {label: Words, value: e}
          - expect: {test_id: total, equals: 8 found}
          - expect: {test_id: ticket, has_text: Support Desk, count: 2}
          - check: {role: checkbox, name: Select Invoice is missing}
          - click: {role: button, name: Close selected}
          - expect: {test_id: total, equals: 7 found}
          - reload
          - expect: {role: status, has_text: Tickets changed, count: 0}
      - key: rules
        text: History, bad requests and customers are handled as the spec says
        pytest: tests/test_graded_bulk.py
hidden_files:
  tests/test_graded_bulk.py: |
    import re

    import pytest


    def bulk(client, action, tickets):
        form = {"action": action, "ticket": tickets}
        return client.post("/tickets/bulk", data=form, follow_redirects=True)


    def test_history_is_kept_once_for_each_change(sign_in):
        support = sign_in("support")
        page = bulk(support, "close", [1, 2, 1, 5]).text
        assert "Tickets changed: 2" in re.sub("<[^>]*>", "", page)
        assert support.get("/tickets/1").text.count("Support Desk marked this closed") == 1
        assert "marked this closed" not in support.get("/tickets/5").text
        bulk(sign_in("accounts"), "assign", [2])
        assert "Accounts Desk assigned this to Accounts Desk" in support.get("/tickets/2").text


    @pytest.mark.parametrize(
        ("action", "tickets"), [("burn", [1]), ("close", []), ("close", [1, 99]), ("close", [1, "x"])]
    )
    def test_a_bad_request_changes_nothing(sign_in, action, tickets):
        support = sign_in("support")
        assert bulk(support, action, tickets).status_code == 400
        assert "1,Printer jams,open" in support.get("/tickets.csv").text


    def test_customers_are_kept_out(sign_in):
        bakery = sign_in("bakery")
        assert bulk(bakery, "close", [1]).status_code == 403
        assert "1,Printer jams,open" in bakery.get("/tickets.csv").text
        page = re.sub(r"(?s)<script.*?</script>", "", bakery.get("/").text)
        for control in ("Select all", "Select Drawer sticks", "Close selected"):
            assert control not in page
