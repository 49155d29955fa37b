"""Git on the host: the user's repository, its trees, the changes between them, and worktrees."""
