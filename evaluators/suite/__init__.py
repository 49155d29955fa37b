"""Old names, until the benchmark has moved to `runners.pytest`."""
