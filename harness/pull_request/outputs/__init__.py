"""Private. The forms that a verdict takes. Text from code under test stays text in each."""
