"""Private. The judged project's Python environment: finding it, building it, entering it."""
