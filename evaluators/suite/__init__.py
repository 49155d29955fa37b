"""Private. The `pytest` check: the base's tests and the change's own, against its source."""
