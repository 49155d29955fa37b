"""Private. A run's record as one HTML file that needs nothing else."""
