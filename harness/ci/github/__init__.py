"""harness/ci/github."""
