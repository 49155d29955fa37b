"""Private. Runs inside a sandbox, on the standard library alone."""
