version: 1
tasks:
  - key: grade
    goal: The three tables are as the spec says.
    checklist:
      - key: from-the-shell
        text: The example logs give all three tables
        command:
          run: >-
            python -m footfall examples/logs --settings examples/footfall.toml >&2 &&
            cat out/visits.csv out/entries.csv out/funnel.csv
          stdout_equals: |
            day,visits,bounces,median_seconds
            2026-03-01,3,2,120
            2026-03-02,1,1,
            day,page,visits,bounces
            2026-03-01,/,2,1
            2026-03-01,/teas/:id,1,1
            2026-03-02,/about,1,1
            day,step,page,visits
      - key: rules
        text: Gaps, midnight, order, medians and the funnel follow the spec
        pytest: tests/test_graded_visits.py
hidden_files:
  tests/test_graded_visits.py: |
    def test_the_gap_runs_from_the_view_before(site):
        site.write("a.log", *map(site.line, ["10:00:00", "10:30:00", "11:00:00", "11:30:01"]))
        site.run()
        assert site.rows("visits") == ["2026-03-01,2,1,3600"]
        site.run(settings="visit_gap_minutes = 29")
        assert site.rows("visits") == ["2026-03-01,4,4,"]


    def test_only_views_keep_a_visit_going(site):
        site.write(
            "a.log",
            site.line("10:00:00"),
            site.line("10:20:00", "/a.css"),
            site.line("10:25:00", status=404),
            site.line("10:40:00"),
        )
        site.run()
        assert site.rows("visits") == ["2026-03-01,2,2,"]


    def test_a_visit_spans_files_zones_and_midnight(site):
        site.write("a.log", site.line("00:10:00", "/last", day="02/Mar/2026"))
        site.write("b.log.gz", site.line("00:50:00", "/first", day="02/Mar/2026", zone="+0100"))
        site.run(settings='funnel = ["/first", "/last"]')
        assert site.rows("visits") == ["2026-03-01,1,0,1200"]
        assert site.rows("entries") == ["2026-03-01,/first,1,0"]
        assert site.rows("funnel") == ["2026-03-01,1,/first,1", "2026-03-01,2,/last,1"]


    def test_a_day_later_is_another_visit(site):
        site.write("a.log", site.line("10:05:00", day="02/Mar/2026"), site.line("10:00:00"))
        site.run()
        assert site.rows("visits") == ["2026-03-01,1,1,", "2026-03-02,1,1,"]


    def test_the_median_and_the_order_of_entries(site):
        views = [
            (1, "00", "/z"),
            (1, "00", "/c"),
            (2, "00", "/b"),
            (2, "07", "/z"),
            (3, "00", "/z"),
            (4, "00", "/z"),
        ]
        site.write("a.log", *(site.line(f"10:00:{s}", path, who=who) for who, s, path in views))
        site.run()
        assert site.rows("visits") == ["2026-03-01,4,2,3"]
        assert site.rows("entries") == ["2026-03-01,/z,2,2", "2026-03-01,/b,1,0", "2026-03-01,/c,1,0"]


    def test_the_funnel_goes_in_order(site):
        walks = ["abab", "ba", "xaxbxa", "aab", "b"]
        site.write(
            "a.log",
            *(
                site.line(f"10:0{minute}:00", f"/{page}", who=who)
                for who, walk in enumerate(walks)
                for minute, page in enumerate(walk)
            ),
        )
        site.run(settings='funnel = ["/a", "/b", "/a"]')
        assert site.rows("funnel") == ["2026-03-01,1,/a,4", "2026-03-01,2,/b,3", "2026-03-01,3,/a,2"]
