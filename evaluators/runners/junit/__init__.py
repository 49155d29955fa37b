"""Test runners that report in JUnit XML, such as vitest and jest."""
