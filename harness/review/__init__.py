"""Private. The judging roles, and the code that examines their evidence."""
