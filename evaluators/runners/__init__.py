"""evaluators/runners."""
