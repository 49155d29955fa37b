"""Decides whether a tree resolves a task. One module for each kind of grading."""
