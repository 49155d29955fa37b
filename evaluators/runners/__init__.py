"""Test runners: the protocol that the test check uses, the results, and a package for each."""
