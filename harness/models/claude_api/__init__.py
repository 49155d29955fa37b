"""Private. The Messages wire format."""
