"""sandbox/git."""
