"""Every query. What reads tickets takes the viewer, and finds only what they may see."""

from werkzeug.security import check_password_hash

from .database import connection
from .models import PAGE_SIZE, Filter, Page, Reply, Ticket, User

_READABLE = "(:is_staff OR NOT r.is_internal)"
_TICKETS = f"""
    SELECT t.id, t.subject, t.body, t.status, c.name AS customer,
           t.assignee_id, a.name AS assignee,
           (SELECT count(*) FROM replies r WHERE r.ticket_id = t.id AND {_READABLE}) AS reply_count
    FROM tickets t
    JOIN users c ON c.id = t.customer_id
    LEFT JOIN users a ON a.id = t.assignee_id
    WHERE (:is_staff OR t.customer_id = :viewer)
"""
_HAS_WORDS = f"""
    AND (instr(lower(t.subject || ' ' || t.body), lower(:words))
         OR EXISTS (SELECT 1 FROM replies r
                    WHERE r.ticket_id = t.id AND {_READABLE}
                    AND instr(lower(r.body), lower(:words))))
"""


def user(user_id: int) -> User | None:
    row = connection().execute("SELECT * FROM users WHERE id = ?", (user_id,)).fetchone()
    return User(row["id"], row["name"], bool(row["is_staff"])) if row else None


def authenticate(login: str, password: str) -> User | None:
    row = connection().execute("SELECT * FROM users WHERE login = ?", (login,)).fetchone()
    return user(row["id"]) if row and check_password_hash(row["password_hash"], password) else None


def staff() -> list[User]:
    rows = connection().execute("SELECT id, name FROM users WHERE is_staff ORDER BY name")
    return [User(row["id"], row["name"], True) for row in rows]


def ticket(viewer: User, ticket_id: int) -> Ticket | None:
    values = _seen_by(viewer) | {"id": ticket_id}
    row = connection().execute(f"{_TICKETS} AND t.id = :id", values).fetchone()
    return Ticket(**row) if row else None


def matching(viewer: User, wanted: Filter) -> list[Ticket]:
    """Newest first."""
    query = _TICKETS
    if wanted.words:
        query += _HAS_WORDS
    if wanted.status:
        query += " AND t.status = :status"
    values = _seen_by(viewer) | vars(wanted)
    return [Ticket(**row) for row in connection().execute(f"{query} ORDER BY t.id DESC", values)]


def page(viewer: User, wanted: Filter, number: int) -> Page:
    found = matching(viewer, wanted)
    return Page(found[(number - 1) * PAGE_SIZE : number * PAGE_SIZE], number, len(found))


def replies(viewer: User, ticket_id: int) -> list[Reply]:
    rows = connection().execute(
        "SELECT u.name, r.body, r.is_internal FROM replies r JOIN users u ON u.id = r.author_id"
        f" WHERE r.ticket_id = :id AND {_READABLE} ORDER BY r.id",
        _seen_by(viewer) | {"id": ticket_id},
    )
    return [Reply(row["name"], row["body"], bool(row["is_internal"])) for row in rows]


def history(ticket_id: int) -> list[str]:
    rows = connection().execute(
        "SELECT u.name, h.what FROM history h JOIN users u ON u.id = h.actor_id"
        " WHERE h.ticket_id = ? ORDER BY h.id",
        (ticket_id,),
    )
    return [f"{row['name']} {row['what']}" for row in rows]


def open_ticket(customer: User, subject: str, body: str) -> int:
    with connection() as db:
        row = db.execute(
            "INSERT INTO tickets (customer_id, subject, body) VALUES (?, ?, ?) RETURNING id",
            (customer.id, subject, body),
        ).fetchone()
    return int(row["id"])


def add_reply(author: User, target: Ticket, body: str) -> None:
    """A reply passes the ticket to the other side."""
    with connection() as db:
        db.execute(
            "INSERT INTO replies (ticket_id, author_id, body) VALUES (?, ?, ?)",
            (target.id, author.id, body),
        )
    set_status(author, target, "answered" if author.is_staff else "open")


def add_note(author: User, target: Ticket, body: str) -> None:
    with connection() as db:
        db.execute(
            "INSERT INTO replies (ticket_id, author_id, body, is_internal) VALUES (?, ?, ?, 1)",
            (target.id, author.id, body),
        )


def set_status(actor: User, target: Ticket, status: str) -> None:
    if status != target.status:
        with connection() as db:
            db.execute("UPDATE tickets SET status = ? WHERE id = ?", (status, target.id))
            _remember(actor, target, f"marked this {status}")


def assign(actor: User, target: Ticket, assignee: User | None) -> None:
    assignee_id = assignee.id if assignee else None
    if assignee_id != target.assignee_id:
        with connection() as db:
            db.execute("UPDATE tickets SET assignee_id = ? WHERE id = ?", (assignee_id, target.id))
            _remember(actor, target, f"assigned this to {assignee.name if assignee else 'nobody'}")


def _remember(actor: User, target: Ticket, what: str) -> None:
    connection().execute(
        "INSERT INTO history (ticket_id, actor_id, what) VALUES (?, ?, ?)",
        (target.id, actor.id, what),
    )


def _seen_by(viewer: User) -> dict[str, object]:
    return {"viewer": viewer.id, "is_staff": viewer.is_staff}
