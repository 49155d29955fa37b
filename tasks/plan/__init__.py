"""tasks/plan."""
