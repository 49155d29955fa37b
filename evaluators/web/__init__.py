"""Private. Drives the running app from a second sandbox, and compares what it shows here."""
