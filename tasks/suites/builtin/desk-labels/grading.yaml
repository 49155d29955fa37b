version: 1
app: {start: python -m helpdesk --demo --port $PORT, ready: /login}
flows:
  staff:
    - {request: POST /login, form: {login: support, password: support}, status: 302}
tasks:
  - key: grade
    goal: Labels work as the spec says.
    checklist:
      - key: ticket-page
        text: Labels are added, sorted, refused, kept, and removed from one ticket alone
        given: staff
        browser:
          - {request: POST /tickets/2/labels, form: {label: urgent}}
          - {request: POST /tickets/1/labels, form: {label: urgent}}
          - goto: /tickets/1
          - fill: {label: New label, value: Billing}
          - click: {role: button, name: Add label}
          - expect: {role: listitem, within: {role: list, name: Labels}, count: 2}
          - expect: {role: listitem, within: {role: list, name: Labels}, nth: 0, contains: billing}
          - click: {role: button, name: Remove urgent}
          - expect: {role: listitem, within: {role: list, name: Labels}, count: 1}
          - restart: app
          - goto: /tickets/1
          - expect: {role: list, name: Labels, contains: billing, not_contains: urgent}
          - goto: /tickets/2
          - expect: {role: list, name: Labels, contains: urgent}
      - key: filter-stays
        text: The filter stays in force on the next page and in a search
        given: staff
        browser:
          - {request: POST /tickets/1/labels, form: {label: shop}}
          - {request: POST /tickets/3/labels, form: {label: shop}}
          - {request: POST /tickets/4/labels, form: {label: shop}}
          - {request: POST /tickets/5/labels, form: {label: shop}}
          - {request: POST /tickets/7/labels, form: {label: shop}}
          - {request: POST /tickets/12/labels, form: {label: shop}}
          - goto: /
          - click: {role: link, name: shop, within: {test_id: ticket, has_text: Export to spreadsheet}}
          - expect: {test_id: total, equals: 6 found}
          - click: {role: link, name: Next}
          - expect: {test_id: ticket, count: 1}
          - expect: {test_id: ticket, contains: Printer jams}
          - fill: {label: Words, value: twice}
          - click: {role: button, name: Search}
          - expect: {test_id: total, equals: 1 found}
          - expect: {test_id: ticket, contains: Wrong tax rate}
      - key: rules
        text: The rules for labels, filters and customers hold
        pytest: tests/test_graded_labels.py
hidden_files:
  tests/test_graded_labels.py: |
    import html
    import re

    import pytest


    def add(client, ticket, label):
        return client.post(f"/tickets/{ticket}/labels", data={"label": label}, follow_redirects=True)


    @pytest.mark.parametrize("label", ["", "  ", "two words", "x" * 21, "caf\u00e9", "a_b", "<b>"])
    def test_bad_labels_are_refused(sign_in, label):
        answer = add(sign_in("support"), 1, label)
        assert answer.status_code == 422
        assert re.search("role=.?alert", answer.text)
        assert "Printer jams" in answer.text


    def test_a_label_is_normalised_and_kept_once(sign_in):
        support = sign_in("support")
        for label in (" VIP-2 ", "vip-2", "x" * 20):
            assert add(support, 1, label).status_code < 400
        assert ">1 found" in support.get("/?label=vip-2").text


    def test_the_filter_is_exact_and_combines(sign_in):
        support = sign_in("support")
        for ticket, label in [(1, "bill"), (2, "billing"), (5, "bill"), (5, "billing")]:
            add(support, ticket, label)
        assert ">2 found" in support.get("/?label=bill").text
        assert ">1 found" in support.get("/?label=bill&status=closed").text
        assert ">0 found" in support.get("/?label=unused").text
        assert ">12 found" in support.get("/").text


    def test_the_download_is_filtered(sign_in):
        support = sign_in("support")
        add(support, 4, "tax")
        link = re.search(r'href="(/tickets\.csv[^"]*)"', support.get("/?label=tax").text)
        rows = support.get(html.unescape(link[1])).text.splitlines()[1:]
        assert [row.split(",")[0] for row in rows] == ["4"]


    def test_customers_learn_nothing(sign_in):
        assert add(sign_in("support"), 11, "late-payer").status_code < 400
        bakery = sign_in("bakery")
        for path in ("/", "/tickets/11", "/tickets.csv", "/tickets/11/transcript.txt"):
            assert "late-payer" not in bakery.get(path).text
        assert ">6 found" in bakery.get("/?label=late-payer").text
        assert len(bakery.get("/tickets.csv?label=late-payer").text.splitlines()) == 7
        assert add(bakery, 11, "urgent").status_code == 403
