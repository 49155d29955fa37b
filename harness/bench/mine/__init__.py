"""`proofmill mine`: builds benchmark tasks from the commits of a repository."""
