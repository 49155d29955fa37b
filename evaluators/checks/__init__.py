"""The checks. Each takes a `CheckContext` and yields results; `registry.py` lists them all."""
