CREATE TABLE IF NOT EXISTS products (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    description TEXT NOT NULL,
    cents INTEGER NOT NULL
);

INSERT OR IGNORE INTO products VALUES
    (1, 'Assam', 'Strong and malty. Takes milk well.', 650),
    (2, 'Sencha', 'Steamed green leaves, fresh and grassy.', 820),
    (3, 'Rooibos', 'Sweet and red, with no caffeine.', 505);
