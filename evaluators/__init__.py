"""Private. Evaluates a change: the checks, their findings, the verdict and the critique."""
