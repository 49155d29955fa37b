"""Command-line agents such as Claude Code: their presets, installation and use in each role."""
