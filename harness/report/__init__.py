"""Show results and run records: as HTML, Markdown, JUnit XML and SARIF, and in a terminal.

Text from users, models and code under test stays plain text in every format.
"""
