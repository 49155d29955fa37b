"""The planner, generator and reviewer, the loop that drives them, and the commands.

Everything here is private, except for `api`.
"""
