"""evaluators/checks/items."""
