"""harness/ci."""
