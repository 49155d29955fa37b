"""Private. The run record: events, evidence and the result."""
