version: 1
tasks:
  - key: grade
    goal: Each cause is gone.
    checklist:
      - key: causes
        text: Escapes, sizes, zones and archives are read as README.md says
        pytest: tests/test_graded_counts.py
hidden_files:
  tests/test_graded_counts.py: |
    import csv
    import gzip

    import pytest


    def test_escapes_in_every_quoted_field(site):
        site.write(
            "a.log",
            site.line(path=r"/say\"hi\"\\now", size="-"),
            site.line(referrer=r"https://news.example/?q=\"tea\"", millis=7),
            site.line(agent="Reader\\\\"),
        )
        assert site.run() == 0
        assert site.rows("daily") == ["2026-03-01,3,3,2,0,200"]
        assert site.rows("referrers") == ["2026-03-01,news.example,1"]
        assert [row[1] for row in csv.reader(site.rows("pages"))] == ["/", '/say"hi"\\now']


    @pytest.mark.parametrize(
        "flaw", [{"agent": 'Reader "Pro"'}, {"agent": "Reader\\"}, {"size": "-5"}, {"size": "many"}]
    )
    def test_malformed_lines_are_still_rejected(site, flaw):
        site.write("a.log", site.line(), site.line(**flaw))
        assert site.run() == 0
        assert len(site.rows("rejected")) == 1


    @pytest.mark.parametrize(
        ("clock", "zone", "day"),
        [
            ("20:30:00", "-0330", "2026-03-02"),
            ("20:29:59", "-0330", "2026-03-01"),
            ("23:30:00", "-0030", "2026-03-02"),
            ("05:29:59", "+0530", "2026-02-28"),
            ("05:30:00", "+0530", "2026-03-01"),
        ],
    )
    def test_zones(site, clock, zone, day):
        site.write("a.log", site.line(clock, zone=zone))
        site.run()
        assert site.rows("pages") == [f"{day},/,1,1"]


    def test_an_unfinished_archive_beside_its_log(site):
        lines = [site.line(), site.line()]
        site.write("web.log.1", *lines)
        (site.logs / "web.log.1.gz").write_bytes(gzip.compress("".join(lines).encode())[:30])
        site.write("web.log.2.gz", site.line())
        site.write("other.log", site.line())
        assert site.run() == 0
        assert site.rows("pages") == ["2026-03-01,/,4,1"]


    def test_a_damaged_archive_alone_is_still_an_error(site):
        (site.logs / "web.log.1.gz").write_bytes(gzip.compress(site.line().encode())[:30])
        assert site.run() == 2
