import pytest


def test_a_visitor_counts_once_across_files(site):
    site.write("a.log", site.line(), site.line(who=2), site.line(method="POST", status=503))
    site.write("b.log.1.gz", site.line("13:00:00"))
    assert site.run() == 0
    assert site.rows("daily") == ["2026-03-01,4,3,2,1,400"]


def test_days_are_in_utc(site):
    site.write("a.log", site.line("00:30:00", zone="+0100"), site.line("20:00:00", zone="-0500"))
    site.run()
    assert [row[:10] for row in site.rows("daily")] == ["2026-02-28", "2026-03-02"]


def test_pages_are_normalised(site):
    paths = ["/teas/1", "/teas/22/?size=l", "/", "/logo.PNG"]
    site.write("a.log", *(site.line(path=path) for path in paths))
    site.run()
    assert site.rows("pages") == ["2026-03-01,/teas/:id,2,1", "2026-03-01,/,1,1"]


def test_robots_and_ignored_paths_count_nowhere(site):
    site.write("a.log", site.line(agent="SomeBot"), site.line(path="/healthz"))
    site.run(settings='ignored_paths = ["/health*"]')
    assert site.rows("daily") == []


def test_own_hosts_are_no_referrers(site):
    hosts = ["www.news.example", "news.example", "shop.example"]
    site.write("a.log", *(site.line(referrer=f"https://{host}/x") for host in hosts))
    site.run(settings='own_hosts = ["shop.example"]')
    assert site.rows("referrers") == ["2026-03-01,news.example,2"]


def test_unreadable_lines_are_listed(site):
    site.write("a.log", site.line(), "\n", site.line(day="31/Feb/2026"))
    assert site.run() == 0
    assert site.rows("rejected") == ["a.log,3,bad time"]


def test_too_many_unreadable_lines_fail_the_run(site):
    site.write("a.log", "noise\n")
    assert site.run() == 2
    assert not (site.folder / "out").exists()


@pytest.mark.parametrize("settings", ["robot = []", "robots = 3", "max_rejected_percent = -1", "["])
def test_bad_settings_are_refused(site, settings):
    assert site.run(settings=settings) == 2
