"""harness/bench/mine."""
