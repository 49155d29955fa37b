"""The planner and the built-in generator, with the prompts and tools that all roles share."""
