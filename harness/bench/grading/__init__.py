"""Grading: decides whether an answer resolves a benchmark task."""
