version: 1
title: Response times
tasks:
  - key: latency
    goal: Write latency.csv.
    checklist:
      - key: only-timed-views
        text: Only views with a time are counted
        pytest: tests/test_latency.py
      - key: example-logs
        text: The example logs give their response times
        command:
          run: python -m footfall examples/logs --settings examples/footfall.toml >&2 && cat out/latency.csv
          stdout_equals: |
            day,timed,p50,p95,max
            2026-03-01,4,25,38,40
files:
  tests/test_latency.py: |
    def test_only_timed_views_count(site):
        site.write("a.log", site.line(millis=0), site.line(), site.line(path="/a.css", millis=90))
        site.run()
        assert site.rows("latency") == ["2026-03-01,1,0,0,0"]
