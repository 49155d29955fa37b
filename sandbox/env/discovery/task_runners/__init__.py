"""Follows a call of a task runner to the commands that it would run."""
