"""Private. What is true of a commit: the checks, their findings, the verdict and the critique."""
