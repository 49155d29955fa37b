version: 1
title: Our counts disagree with the server's
tasks:
  - key: lines
    goal: Read every well-formed line, at its right time.
    checklist:
      - key: accepted
        text: The two quoted lines are counted
        pytest: tests/test_complaints.py::test_the_quoted_lines_count
      - key: newfoundland
        text: An evening request in Newfoundland is on the next day in UTC
        pytest: tests/test_complaints.py::test_newfoundland
  - key: rotation
    goal: Count a log once while it is being compressed.
    checklist:
      - key: once
        text: A log and its archive count once
        pytest: tests/test_complaints.py::test_a_log_and_its_archive
files:
  tests/test_complaints.py: |
    def test_the_quoted_lines_count(site):
        site.write("a.log", site.line(status=304, size="-"), site.line(agent=r"Reader \"Pro\" 2"))
        assert site.run() == 0
        assert site.rows("daily") == ["2026-03-01,2,2,2,0,100"]


    def test_newfoundland(site):
        site.write("a.log", site.line("20:45:00", zone="-0330"))
        site.run()
        assert site.rows("pages") == ["2026-03-02,/,1,1"]


    def test_a_log_and_its_archive(site):
        site.write("web.log.1", site.line())
        site.write("web.log.1.gz", site.line())
        site.run()
        assert site.rows("pages") == ["2026-03-01,/,1,1"]
