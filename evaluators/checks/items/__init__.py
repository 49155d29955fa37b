"""The checklist of a plan: one module for each kind of item."""
