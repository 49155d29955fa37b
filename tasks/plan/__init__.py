"""The plan: its models, its validation, and reading and writing plan files."""
