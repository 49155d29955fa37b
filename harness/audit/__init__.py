"""Measures the evaluator: a blind sample of its verdicts, labelled and counted."""
