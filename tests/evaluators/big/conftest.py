from collections import Counter

import pytest

from proofmill.evaluators.runners.pytest import report as events


@pytest.fixture
def executions(monkeypatch):
    """How often each test was started, by any process. It listens, and changes nothing."""
    started, read = Counter(), events.signed_events

    def listening(report, key):
        for event in read(report, key):
            started.update([event["test"]] if event["kind"] == "start" else [])
            yield event

    monkeypatch.setattr(events, "signed_events", listening)
    return started
