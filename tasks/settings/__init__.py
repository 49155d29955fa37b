"""tasks/settings."""
