"""A project's environment: installing its dependencies, building it, and running its services."""
