"""The HTML report: a run's record as one file that needs nothing else."""
