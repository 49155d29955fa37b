version: 1
tasks:
  - key: grade
    goal: Runs remember as the spec says.
    checklist:
      - key: from-the-shell
        text: The state alone carries the tables from one process to the next
        command:
          run: >-
            run="python -m footfall --settings examples/footfall.toml --state kept" && mkdir none &&
            $run examples/logs && $run examples/logs && rm -r out && $run none &&
            cat out/daily.csv out/referrers.csv && ! grep -a 192.0.2 kept
          stdout_equals: |
            9 lines, 7 counted, 0 rejected
            0 lines, 0 counted, 0 rejected
            0 lines, 0 counted, 0 rejected
            day,requests,views,visitors,errors,bytes
            2026-03-01,6,4,2,1,19400
            2026-03-02,1,1,1,0,1500
            day,host,views
            2026-03-01,search.example,1
            2026-03-02,news.example,1
      - key: rules
        text: Growth, rotation, half-written lines and failures are handled as the spec says
        pytest: tests/test_graded_state.py
hidden_files:
  tests/test_graded_state.py: |
    import shutil


    def run(site):
        return site.run("--state", str(site.folder / "state"))


    def test_rotation_with_repeated_and_late_lines(site):
        first, again, late = site.line("10:00:00"), site.line("11:00:00", "/a"), site.line("09:00:00")
        site.write("web.log", first, again)
        run(site)
        site.write("web.log.1", first, again, again)
        site.write("web.log", late, again, again, site.line(who=2))
        run(site)
        (site.logs / "web.log.1").unlink()
        site.write("web.log.2.gz", first, again, again)
        site.write("empty.log")
        assert run(site) == 0
        assert site.rows("daily") == ["2026-03-01,7,7,2,0,700"]
        assert site.rows("pages") == ["2026-03-01,/a,4,1", "2026-03-01,/,3,2"]


    def test_a_half_written_line_waits(site):
        first, second = site.line(who=1), site.line(who=2, millis=125)
        for text, views in [(first[:30], 0), (first + second[:-2], 1), (first + second, 2)]:
            site.write("web.log", text)
            assert run(site) == 0
            assert site.rows("rejected") == []
            assert site.rows("pages") == [f"2026-03-01,/,{views},{views}"] * bool(views)


    def test_without_state_the_last_line_needs_no_end(site):
        site.write("web.log", site.line().strip())
        site.run()
        assert site.rows("pages") == ["2026-03-01,/,1,1"]


    def test_rejects_are_this_runs(site):
        lines = [site.line(), "noise\n", "\n"]
        site.write("web.log", *lines)
        run(site)
        site.write("web.log", *lines, site.line(), "more noise\n")
        run(site)
        assert [row.split(",")[:2] for row in site.rows("rejected")] == [["web.log", "5"]]


    def test_a_failed_run_loses_and_doubles_nothing(site):
        site.write("a.log", site.line(who=1))
        run(site)
        before = (site.folder / "state").read_bytes()
        site.write("a.log", site.line(who=1), site.line(who=2))
        (site.logs / "b.log.gz").write_bytes(b"not gzip\n")
        assert run(site) == 2
        (site.logs / "b.log.gz").unlink()
        shutil.rmtree(site.folder / "out")
        (site.folder / "out").write_text("in the way")
        assert run(site) == 2
        assert (site.folder / "state").read_bytes() == before
        (site.folder / "out").unlink()
        assert run(site) == 0
        assert site.rows("daily") == ["2026-03-01,2,2,2,0,200"]


    def test_a_strange_state_is_refused(site):
        site.write("a.log", site.line())
        for content in (b"\xff\x00 shopping list", b"[1, 2]"):
            (site.folder / "state").write_bytes(content)
            assert run(site) == 2
            assert (site.folder / "state").read_bytes() == content
            assert not (site.folder / "out" / "daily.csv").exists()
