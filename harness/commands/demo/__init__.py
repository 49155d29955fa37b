"""harness/commands/demo."""
