"""Language models: one protocol, its providers, and the conversation loop that roles share."""
