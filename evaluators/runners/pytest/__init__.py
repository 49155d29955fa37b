"""The pytest runner: what it runs on, how it is started, and how its report is read."""
