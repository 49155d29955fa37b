"""Programs that run inside a sandbox, and use only the standard library."""
