version: 1
title: Runs that remember
tasks:
  - key: remember
    goal: Add --state, so that the tables outlive the logs.
    checklist:
      - key: outlives
        text: The counts stay when the log is gone
        pytest: tests/test_state.py::test_counts_outlive_their_log
  - key: follow
    goal: Follow logs as they grow, and are renamed and compressed.
    needs: remember
    checklist:
      - key: rotates
        text: A log that grew and was rotated counts once
        pytest: tests/test_state.py::test_a_rotated_log_counts_once
  - key: failures
    goal: Keep the state safe when a run fails, and refuse one that makes no sense.
    needs: remember
    checklist:
      - key: refuses
        text: A state file that makes no sense is refused and kept
        pytest: tests/test_state.py::test_a_strange_state_is_refused
files:
  tests/test_state.py: |
    def run(site):
        return site.run("--state", str(site.folder / "state"))


    def test_counts_outlive_their_log(site):
        site.write("web.log", site.line())
        run(site)
        (site.logs / "web.log").unlink()
        run(site)
        assert site.rows("daily") == ["2026-03-01,1,1,1,0,100"]


    def test_a_rotated_log_counts_once(site):
        site.write("web.log", site.line(who=1))
        run(site)
        site.write("web.log.1.gz", site.line(who=1), site.line(who=2))
        site.write("web.log", site.line(who=3))
        run(site)
        assert site.rows("daily") == ["2026-03-01,3,3,3,0,300"]


    def test_a_strange_state_is_refused(site):
        (site.folder / "state").write_text("shopping list")
        assert run(site) == 2
        assert (site.folder / "state").read_text() == "shopping list"
