"""`mine`: benchmark tasks from a repository's own history."""
