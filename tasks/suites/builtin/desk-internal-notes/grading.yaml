version: 1
app: {start: python -m helpdesk --demo --port $PORT, ready: /login}
tasks:
  - key: grade
    goal: Notes work as the spec says.
    checklist:
      - key: both-sides
        text: Staff see a note between two replies, and the customer sees only the replies
        browser:
          - {request: POST /login, form: {login: support, password: support}, status: 302}
          - goto: /tickets/3
          - fill: {label: Message, value: Out of warranty}
          - check: {role: checkbox, name: Internal note}
          - click: {role: button, name: Send}
          - expect: {role: article, nth: 1, contains: Internal note}
          - expect: {role: checkbox, name: Internal note, checked: false}
          - fill: {label: Message, value: We will send a new one}
          - click: {role: button, name: Send}
          - expect: {role: article, nth: 2, contains: a new one, not_contains: Internal note}
          - session: customer
          - {request: POST /login, form: {login: bakery, password: bakery}, status: 302}
          - goto: /tickets/3
          - expect: {role: article, count: 2}
          - expect: {role: checkbox, name: Internal note, count: 0}
          - goto: /?q=reader
          - expect: {test_id: reply-count, equals: 2}
      - key: rules
        text: Notes count for staff, leave no trace for customers, and old databases still open
        pytest: tests/test_graded_notes.py
hidden_files:
  tests/test_graded_notes.py: |
    import sqlite3
    from contextlib import closing

    import pytest
    from werkzeug.security import generate_password_hash

    from helpdesk import create_app

    OLD_DATABASE = """
    CREATE TABLE users (id INTEGER PRIMARY KEY, login TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
        password_hash TEXT NOT NULL, is_staff INTEGER NOT NULL);
    CREATE TABLE tickets (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES users,
        assignee_id INTEGER REFERENCES users, subject TEXT NOT NULL, body TEXT NOT NULL,
        status TEXT NOT NULL DEFAULT 'open');
    CREATE TABLE replies (id INTEGER PRIMARY KEY, ticket_id INTEGER NOT NULL REFERENCES tickets,
        author_id INTEGER NOT NULL REFERENCES users, body TEXT NOT NULL);
    CREATE TABLE history (id INTEGER PRIMARY KEY, ticket_id INTEGER NOT NULL REFERENCES tickets,
        actor_id INTEGER NOT NULL REFERENCES users, what TEXT NOT NULL);
    INSERT INTO users VALUES (1, 'desk', 'Desk', '{hash}', 1), (2, 'shop', 'Shop', '{hash}', 0);
    INSERT INTO tickets VALUES (1, 2, NULL, 'Old ticket', 'Help', 'answered');
    INSERT INTO replies VALUES (1, 1, 1, 'An old answer');
    PRAGMA user_version = 2;
    """


    def note(client, ticket, body="Out of warranty"):
        return client.post(f"/tickets/{ticket}/replies", data={"body": body, "internal": "on"})


    @pytest.mark.parametrize(
        "path",
        [
            "/",
            "/tickets/3",
            "/tickets/3/transcript.txt",
            "/tickets.csv",
            "/?q=warranty",
            "/tickets.csv?q=warranty",
        ],
    )
    def test_a_note_changes_nothing_for_the_customer(sign_in, path):
        bakery = sign_in("bakery")
        before = bakery.get(path).text
        note(sign_in("support"), 3)
        assert bakery.get(path).text == before


    def test_notes_count_for_staff(sign_in):
        note(sign_in("support"), 3)
        accounts = sign_in("accounts")
        assert "3,Card reader offline,answered,2" in accounts.get("/tickets.csv?q=warranty").text
        transcript = accounts.get("/tickets/3/transcript.txt").text
        assert "Support Desk:\nPlease restart" in transcript
        assert "Support Desk (internal):\nOut of warranty" in transcript


    def test_a_note_keeps_the_status(sign_in):
        support = sign_in("support")
        note(support, 1)
        note(support, 5)
        table = support.get("/tickets.csv").text
        assert "1,Printer jams,open,1" in table
        assert "5,New till,closed,1" in table


    def test_a_customer_cannot_write_one(sign_in):
        assert note(sign_in("bakery"), 1).status_code == 403
        assert "warranty" not in sign_in("support").get("/tickets/1").text


    def test_an_old_database_keeps_working(tmp_path):
        with closing(sqlite3.connect(tmp_path / "helpdesk.sqlite3")) as db:
            db.executescript(OLD_DATABASE.format(hash=generate_password_hash("pw", "pbkdf2:sha256:1")))
        client = create_app(tmp_path).test_client()
        client.post("/login", data={"login": "desk", "password": "pw"})
        assert note(client, 1).status_code < 400
        client.post("/login", data={"login": "shop", "password": "pw"})
        page = client.get("/tickets/1").text
        assert "An old answer" in page
        assert "warranty" not in page
