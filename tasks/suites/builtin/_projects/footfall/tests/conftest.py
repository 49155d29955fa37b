import gzip

import pytest

from footfall.cli import main


class Site:
    """A folder of logs, and the tables made from it."""

    def __init__(self, folder):
        self.folder = folder
        self.logs = folder / "logs"
        self.logs.mkdir(parents=True)

    @staticmethod
    def line(
        clock="12:00:00",
        path="/",
        *,
        day="01/Mar/2026",
        zone="+0000",
        who=1,
        method="GET",
        status=200,
        size=100,
        referrer="-",
        agent="Firefox",
        millis=None,
    ):
        took = "" if millis is None else f" {millis}"
        return (
            f'192.0.2.{who} - - [{day}:{clock} {zone}] "{method} {path} HTTP/1.1" '
            f'{status} {size} "{referrer}" "{agent}"{took}\n'
        )

    def write(self, name, *lines):
        data = "".join(lines).encode()
        (self.logs / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)

    def run(self, *arguments, settings=""):
        path = self.folder / "footfall.toml"
        path.write_text(settings)
        out = self.folder / "out"
        return main([str(self.logs), "--out", str(out), "--settings", str(path), *arguments])

    def rows(self, table):
        return (self.folder / "out" / f"{table}.csv").read_text("utf-8").splitlines()[1:]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)
