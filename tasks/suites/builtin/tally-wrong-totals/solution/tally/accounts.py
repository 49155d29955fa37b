def is_within(account: str, parent: str) -> bool:
    """The empty name is the top of the whole tree."""
    return not parent or f"{account}:".startswith(f"{parent}:")
