"""The record of a run: its events, the state derived from them, its budget and its result."""
