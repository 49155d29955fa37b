"""Reads the jobs of CI services."""
