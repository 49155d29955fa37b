"""The error for anything a person has to correct before work can start."""


class InputError(Exception):
    """Bad input or usage. The message names the cause and the fix."""
