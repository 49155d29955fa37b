"""Turns a web server's access logs into daily tables."""
