"""Private. What is asked for: specs, plans, settings and benchmark tasks, and how they load."""
