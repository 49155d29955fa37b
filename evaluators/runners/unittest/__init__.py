"""The test runner for programs that are built on unittest, such as Django's."""
