"""Private. One module for each kind of checklist item."""
