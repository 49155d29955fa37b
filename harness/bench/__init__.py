"""`proofmill bench`: runs agents on a suite of tasks, and grades each answer with hidden checks."""
