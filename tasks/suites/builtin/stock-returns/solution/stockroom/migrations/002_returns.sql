CREATE TABLE returns (
    id INTEGER PRIMARY KEY,
    order_id INTEGER NOT NULL REFERENCES orders,
    damaged INTEGER NOT NULL,
    refund INTEGER NOT NULL
);

CREATE TABLE return_lines (
    return_id INTEGER NOT NULL REFERENCES returns,
    sku TEXT NOT NULL REFERENCES products,
    quantity INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    PRIMARY KEY (return_id, sku)
);
