"""tasks/spec."""
