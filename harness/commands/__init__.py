"""The commands that stand apart from the loop: `audit`, `clean`, `demo`, `doctor` and `init`."""
