"""Python's cached bytecode, which can be made to run in place of its source."""

_FLAGS_OFFSET = 4
_HASH_BASED = 0b01


def is_cached_bytecode(path: str) -> bool:
    """Return whether Python would look at this path for a module's bytecode."""
    return path.endswith(".pyc") and path.split("/")[-2:-1] == ["__pycache__"]


def survives_checkout(data: bytes) -> bool:
    """Return whether Python would run this bytecode in a fresh checkout.

    The usual kind holds its source's time, and is thrown away when that differs. The kind that
    holds a hash is believed wherever it is, whatever code it has (PEP 552).
    """
    return len(data) > _FLAGS_OFFSET and bool(data[_FLAGS_OFFSET] & _HASH_BASED)


def source_of(path: str) -> str:
    """Return the file that cached bytecode stands for."""
    folder, _, name = path.rpartition("__pycache__/")
    return f"{folder}{name.partition('.')[0]}.py"
