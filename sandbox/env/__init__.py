"""sandbox/env."""
