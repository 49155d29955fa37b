CREATE TABLE answers (
    client_id INTEGER NOT NULL REFERENCES clients,
    key TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    status INTEGER NOT NULL,
    location TEXT,
    body BLOB NOT NULL,
    PRIMARY KEY (client_id, key)
);
