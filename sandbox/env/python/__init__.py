"""sandbox/env/python."""
