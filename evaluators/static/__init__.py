"""Private. The checks that read code: `mypy`, `ruff`, and further tools from the settings."""
