"""evaluators/checks."""
