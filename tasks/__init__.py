"""Private. What is asked: specs, plans and settings, with their loading and validation."""
