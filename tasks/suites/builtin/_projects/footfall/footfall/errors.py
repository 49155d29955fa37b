class InputError(Exception):
    """Something that the user can put right."""
