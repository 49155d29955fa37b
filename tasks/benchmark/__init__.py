"""Benchmark tasks: their model, and the formats in which suites hold them."""
