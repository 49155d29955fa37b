version: 1
title: Visits
tasks:
  - key: visits
    goal: Group views into visits, and write visits.csv.
    checklist:
      - key: counts-visits
        text: The example logs give their visits
        command:
          run: python -m footfall examples/logs --settings examples/footfall.toml >&2 && cat out/visits.csv
          stdout_equals: |
            day,visits,bounces,median_seconds
            2026-03-01,3,2,120
            2026-03-02,1,1,
  - key: entries
    goal: Write entries.csv.
    needs: visits
    checklist:
      - key: counts-entries
        text: The example logs give their entry pages
        command:
          run: python -m footfall examples/logs --settings examples/footfall.toml >&2 && cat out/entries.csv
          stdout_equals: |
            day,page,visits,bounces
            2026-03-01,/,2,1
            2026-03-01,/teas/:id,1,1
            2026-03-02,/about,1,1
  - key: funnel
    goal: Add the funnel setting, and write funnel.csv.
    needs: visits
    checklist:
      - key: counts-steps
        text: Each step counts the visits that reached it
        pytest: tests/test_funnel.py
files:
  tests/test_funnel.py: |
    def test_each_step_counts_its_visits(site):
        site.write("a.log", site.line("10:00:00"), site.line("10:01:00", "/basket"), site.line(who=2))
        site.run(settings='funnel = ["/", "/basket", "/paid"]')
        assert site.rows("funnel") == [
            "2026-03-01,1,/,2",
            "2026-03-01,2,/basket,1",
            "2026-03-01,3,/paid,0",
        ]
