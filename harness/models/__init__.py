"""Private. Models: one protocol, its providers, the tool loop and a stand-in for the service."""
