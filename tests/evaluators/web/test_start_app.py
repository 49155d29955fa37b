"""Starting the app."""

import socket

import pytest

from support.backends import require
from support.items import SITE, check_items, finding

HOME = {"http": [{"request": "GET /", "status": 200, "body_contains": "Hello"}]}


def check_app(folder, app, **options):
    return check_items(folder, SITE, {"first": HOME, "second": HOME}, {"app": app}, **options)


def test_a_slow_start_is_waited_for_after_prepare(tmp_path):
    app = {"prepare": "cp site_app.py made.py", "start": "sleep 2; python made.py"}
    assert check_app(tmp_path, app).outcome == "passed"


@pytest.mark.parametrize(
    ("app", "observed"),
    [
        ({"start": "echo no database; exit 3"}, "the app exited with status 3: no database"),
        ({"prepare": "echo no database; false", "start": "true"}, "app.prepare exited with"),
        ({"start": "echo no database; PORT=8321 python site_app.py"}, "listens on port 8321"),
    ],
)
def test_an_app_that_does_not_start_fails_with_its_log(tmp_path, app, observed):
    result = check_app(tmp_path, app, timeout=6)
    assert result.outcome == "failed"
    for key in ("first", "second"):
        assert observed in finding(result, key).observed
        assert "no database" in finding(result, key).detail


@pytest.mark.parametrize("sandbox", ["docker", "bwrap", "none"])
@pytest.mark.thorough
def test_an_old_server_on_the_host_is_neither_in_the_way_nor_tested(tmp_path, sandbox):
    with socket.create_server(("127.0.0.1", 0)) as old:
        also = f"PORT={old.getsockname()[1]} python site_app.py & "
        result = check_app(
            tmp_path, {"start": also + "python site_app.py"}, sandbox=require(sandbox)
        )
    assert result.outcome == "passed"


def test_the_app_cannot_reach_the_browser_driver(tmp_path):
    start = "! grep -qa 'playwright_server[.]py' /proc/[0-9]*/cmdline && python site_app.py"
    assert check_app(tmp_path, {"start": start}).outcome == "passed"
