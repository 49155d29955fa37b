"""tasks/loading."""
