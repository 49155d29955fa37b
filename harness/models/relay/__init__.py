"""Private. The loopback server, answered through files by a reader who sees only requests."""
