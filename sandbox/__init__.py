"""Where the project's code runs: git trees, sandboxes, their back ends and environments."""
