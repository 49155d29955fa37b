"""sandbox/exec."""
