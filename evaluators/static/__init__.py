"""Private. The `mypy` and `ruff` checks, which run where project code never does."""
