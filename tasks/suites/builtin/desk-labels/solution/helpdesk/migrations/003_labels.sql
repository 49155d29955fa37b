CREATE TABLE labels (
    ticket_id INTEGER NOT NULL REFERENCES tickets,
    label TEXT NOT NULL,
    PRIMARY KEY (ticket_id, label)
);
