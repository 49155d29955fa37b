"""evaluators/checks/lint."""
