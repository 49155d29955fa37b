def test_pages_need_a_user(app):
    assert app.test_client().get("/").location == "/login"


def test_a_wrong_password_is_refused(app):
    answer = app.test_client().post("/login", data={"login": "bakery", "password": "garage"})
    assert answer.status_code == 401


def test_customers_see_only_their_own_tickets(sign_in):
    bakery = sign_in("bakery")
    assert "6 found" in bakery.get("/").text
    assert "0 found" in bakery.get("/?q=cable").text
    assert bakery.get("/tickets/2").status_code == 404
    assert bakery.get("/tickets/2/transcript.txt").status_code == 404


def test_only_staff_assign(sign_in):
    assert sign_in("bakery").post("/tickets/1/assignee", data={"assignee": 1}).status_code == 403
