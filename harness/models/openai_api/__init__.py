"""Private. The Chat Completions wire format."""
