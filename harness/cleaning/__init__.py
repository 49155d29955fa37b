"""`clean`: removes what runs leave behind, and nothing that a live run or a person still needs."""
