"""The results as a table, JSON, CSV and a page."""
