"""Carries out `run`, `plan`, `resume` and `check`: planning, the loop and the run's branch."""
