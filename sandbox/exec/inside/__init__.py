"""sandbox/exec/inside."""
