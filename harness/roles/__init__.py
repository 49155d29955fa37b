"""Private. The planner and the generators, with their tools and prompts."""
