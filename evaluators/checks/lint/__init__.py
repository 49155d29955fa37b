"""The lint checks: ruff, mypy, and the custom tools that the settings add."""
