"""Private. Where code runs: sandboxes, the project's environment, git snapshots and worktrees."""
