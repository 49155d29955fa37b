"""Private. Code that runs inside a sandbox, on the standard library alone."""
