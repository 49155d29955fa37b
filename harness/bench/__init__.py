"""`bench`: many runs, each graded by checks that no role saw."""
