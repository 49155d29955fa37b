"""Reviews by a model, of plans, items, disputes and finished work. Code verifies their evidence."""
