"""`proofmill audit`: measure the evaluator by labelling a blind sample of its verdicts."""
