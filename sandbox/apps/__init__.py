"""Private. What an application needs around its code: Node, `setup`, `build` and services."""
