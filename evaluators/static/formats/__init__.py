"""Private. One reader for each `format` that a further tool can print."""
