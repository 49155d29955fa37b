"""Turns YAML, JSON and TOML into validated models, with errors that name file and line."""
