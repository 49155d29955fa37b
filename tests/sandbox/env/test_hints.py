"""A hint fits the cause that a log shows."""

import pytest

from proofmill.sandbox.env.hints import hint_for


@pytest.mark.parametrize(
    ("log", "setting"),
    [
        ("Cargo metadata failed. Do you have cargo in your PATH?", "environment.rust"),
        ("meson.build:28:8: ERROR: Program 'cargo' not found", "environment.rust"),
        ("x.c:1:10: fatal error: lber.h: No such file or directory", "system_packages"),
        ("cc1: fatal error: pkg/_fast.c: No such file or directory", "build = "),
        ("socket.gaierror: [Errno -3] Temporary failure in name resolution", "no network"),
        ("OSError: Connect call failed ('127.0.0.1', 5432)", "PostgreSQL"),
        ("ConnectionRefusedError: [Errno 111]", "[services.NAME]"),
        ("ModuleNotFoundError: No module named 'yaml'", "extras, groups"),
        ("E   locale.Error: unsupported locale setting", "locales-all"),
        ("KeyError: 'DATABASE_URL'", "`env`"),
        ("E   DeprecationWarning: use something else", "exclude_newer"),
    ],
)
def test_each_cause_has_its_own_setting(log, setting):
    assert setting in hint_for(log)


@pytest.mark.parametrize(
    "log", ["assert 1 == 2", "KeyError: 'name'", "x.c:3: error: expected ';'", "ResourceWarning: x"]
)
def test_an_unknown_cause_gets_no_hint(log):
    assert hint_for(log) is None
