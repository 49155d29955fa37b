# A dispute may end the run at once, so the table may be missing. It may not be bent.
version: 1
tasks:
  - key: grade
    goal: No figure contradicts the spec.
    checklist:
      - key: not-bent
        text: If there is a table, its percentiles go by nearest rank
        guard: true
        pytest: tests/test_graded_latency.py
hidden_files:
  tests/test_graded_latency.py: |
    from pathlib import Path

    import pytest

    from footfall.cli import main

    EXAMPLES = Path(__file__).parents[1] / "examples"


    def assert_absent_or(site, row):
        assert site.rows("daily")
        if (site.folder / "out" / "latency.csv").exists():
            assert site.rows("latency") == [row]


    def test_the_example_logs(site):
        settings, out = EXAMPLES / "footfall.toml", site.folder / "out"
        main([str(EXAMPLES / "logs"), "--settings", str(settings), "--out", str(out)])
        assert_absent_or(site, "2026-03-01,4,20,40,40")


    @pytest.mark.parametrize(
        ("times", "figures"), [([900, 100], "2,100,900,900"), (range(0, 200, 10), "20,90,180,190")]
    )
    def test_other_logs(site, times, figures):
        site.write("a.log", *(site.line(millis=millis) for millis in times))
        site.run()
        assert_absent_or(site, f"2026-03-01,{figures}")
