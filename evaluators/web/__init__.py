"""Drives a running web app from a second sandbox, and compares what it shows on the host."""
