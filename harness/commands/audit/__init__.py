"""harness/commands/audit."""
