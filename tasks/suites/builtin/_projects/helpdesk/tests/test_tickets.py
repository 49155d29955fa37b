def test_a_new_ticket_is_listed(sign_in):
    bakery = sign_in("bakery")
    bakery.post("/tickets/new", data={"subject": "Oven timer", "body": "It drifts."})
    assert "Oven timer" in bakery.get("/").text


def test_replies_pass_the_ticket_back_and_forth(sign_in):
    support, bakery = sign_in("support"), sign_in("bakery")
    support.post("/tickets/1/replies", data={"body": "Use thinner paper."})
    assert "1,Printer jams,answered,1" in bakery.get("/tickets.csv").text
    bakery.post("/tickets/1/replies", data={"body": "It still jams."})
    assert "1,Printer jams,open,2" in bakery.get("/tickets.csv").text


def test_changes_are_kept_in_the_history(sign_in):
    support = sign_in("support")
    support.post("/tickets/2/assignee", data={"assignee": 2})
    page = support.post("/tickets/2/close", follow_redirects=True).text
    assert "Support Desk assigned this to Accounts Desk" in page
    assert "Support Desk marked this closed" in page


def test_search_reads_replies_too(sign_in):
    assert "Card reader offline" in sign_in("support").get("/?q=ROUTER").text


def test_the_list_comes_in_pages(sign_in):
    last = sign_in("support").get("/?page=3").text
    assert "Printer jams" in last
    assert "Drawer sticks" not in last
