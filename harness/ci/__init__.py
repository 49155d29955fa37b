"""`proofmill pr`: evaluate a pull request in a CI job, by the settings and tests of its base.

Only the `github` package knows the types and the API of a CI service.
"""
