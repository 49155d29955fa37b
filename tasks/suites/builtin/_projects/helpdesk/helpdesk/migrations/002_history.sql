CREATE TABLE history (
    id INTEGER PRIMARY KEY,
    ticket_id INTEGER NOT NULL REFERENCES tickets,
    actor_id INTEGER NOT NULL REFERENCES users,
    what TEXT NOT NULL
);
