"""Runs the manual. A test claims a code block with `uses`; test_coverage.py finds the rest."""
