"""Count how often proofmill starts each test of the project under evaluation."""

from collections import Counter

from proofmill.evaluators.runners.python import parse_report


def count_executions(monkeypatch):
    """Return a counter that follows the real reports. It listens, and changes nothing."""
    started = Counter()
    read_events = parse_report.signed_events

    def read_and_count(content, key):
        for event in read_events(content, key):
            if event["kind"] == "start":
                started[event["test"]] += 1
            yield event

    monkeypatch.setattr(parse_report, "signed_events", read_and_count)
    return started
