"""Private. Agent programs: presets, their installation, and how one answers a question."""
