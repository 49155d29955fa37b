"""Private. One module for each way to make a sandbox."""
