"""Reads how a project installs and tests itself, from its CI workflows and task runners."""
