"""What a log shows while tests run."""

import io

from proofmill.harness.cli import progress
from proofmill.harness.record.events import Advanced, Failing, RecordedCall, Replied, Rerunning
from proofmill.harness.record.result import Usage
from proofmill.harness.report.safe_terminal_writer import Screen


def test_a_log_gets_a_line_only_now_and_then(monkeypatch):
    log = io.StringIO()
    clock = iter([0, 5, 21, 30, 42])
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    listener = progress.Progress(Screen(log))

    for done in (1, 2, 3, 4):
        listener(Advanced(name="pytest", done=done, total=9))

    assert log.getvalue() == "  pytest: 2 of 9 tests\n  pytest: 4 of 9 tests\n"


def test_a_reply_through_the_proxy_does_not_say_that_the_agent_is_done(monkeypatch):
    screen, shown = Screen(io.StringIO()), []
    monkeypatch.setattr(screen, "busy", shown.append)
    listener = progress.Progress(screen)

    for calls in ([], [RecordedCall(name="view", arguments={})]):
        usage = {"usage": Usage(), "total": Usage()}
        listener(Replied(role="generator", model="m", text="", calls=calls, **usage))

    assert shown == ["the generator is at work", "generator: view"]


def replied(role, name, **arguments):
    calls = [RecordedCall(name=name, arguments=arguments)]
    return Replied(role=role, model="m", text="", calls=calls, usage=Usage(), total=Usage())


def test_a_log_names_the_generators_first_steps_as_plain_text(monkeypatch):
    monkeypatch.setattr(progress, "monotonic", lambda: 0)
    log = io.StringIO()
    listener = progress.Progress(Screen(log))

    listener(replied("generator", "shell", command="echo [red]\x1b[2J\n##[error]x"))
    listener(replied("generator", "view", path=["not text"]))
    for number in range(100):
        listener(replied("generator", "edit", path=f"{number}.py", old="a", new="b"))

    lines = log.getvalue().splitlines()
    assert lines[:3] == [r"    shell echo [red]\x1b[2J # #[error]x", "    view", "    edit 0.py"]
    assert len(lines) == 10


def test_what_may_be_hidden_is_never_named(monkeypatch):
    log, shown = io.StringIO(), []
    screen = Screen(log)
    monkeypatch.setattr(screen, "busy", shown.append)
    listener = progress.Progress(screen)

    listener(replied("planner", "view", path="calc.py"))
    listener(replied("planner", "mend", key="secret"))
    listener(replied("reviewer", "view", path="secret.py"))
    progress.Progress(screen, public=True)(replied("generator", "shell", command="secret"))

    assert shown == ["planner: view calc.py", "planner: mend", "reviewer: view", "generator: shell"]
    assert log.getvalue() == "    shell\n"


def test_a_failing_test_gets_one_line_of_plain_text():
    log = io.StringIO()
    event = Failing(test="t.py::test[\n::error::x]", message="Bad [red]\x1b[2J ##[error]\nmore")

    progress.Progress(Screen(log))(event)

    [line] = log.getvalue().splitlines()
    test = "t.py::test[ ::error::x]"
    assert line == rf"  failing, not yet judged: {test}: Bad [red]\x1b[2J # #[error]"


def test_a_log_names_the_first_rerun_and_then_one_now_and_then(monkeypatch):
    log = io.StringIO()
    clock = iter([0, 5, 100])
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    listener = progress.Progress(Screen(log))

    for attempt in (1, 2, 3):
        listener(Rerunning(name="pytest", tests=1, attempt=attempt, most=5))

    assert log.getvalue().splitlines() == [
        "  pytest: rerun 1 of at most 5, of 1 test, to rule out chance",
        "  pytest: rerun 3 of at most 5, of 1 test, to rule out chance",
    ]
