"""Each agent's events and answers, and when a judgement sends the agent back."""

import json

import pytest

from proofmill.harness.hook.agents import Agent
from proofmill.harness.hook.events import Answer, EventKind, format_answer, parse_event
from proofmill.harness.hook.reply import MAX_TIMES_SENT_BACK, reply_to
from proofmill.harness.hook.session import HookSession, Judgement, OpenFinding, Start
from proofmill.tasks.errors import InputError
from support.hooks import start_event, stop_event

PASSED = Judgement("passed", "It passed.")


def parse(fields, agent, encoding="utf-8"):
    return parse_event(json.dumps(fields, ensure_ascii=False).encode(encoding), agent)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("agent", Agent)
def test_the_documented_events_are_understood(agent, encoding, tmp_path):
    repo = tmp_path / "dépôt"
    for make, kind in ((start_event, EventKind.START), (stop_event, EventKind.STOP)):
        event = parse(make(agent, repo, "abc"), agent, encoding)
        assert (event.kind, event.session, event.folder, event.sender) == (kind, "abc", repo, agent)


@pytest.mark.parametrize("status", ["aborted", "error"])
def test_a_turn_that_cursor_cut_short_is_no_stop(status, tmp_path):
    event = parse(stop_event("cursor", tmp_path, status=status), Agent.cursor)
    assert event.kind == EventKind.ABORT


def test_cursor_gets_its_own_form_from_claude_codes_hook(tmp_path):
    assert parse(stop_event("cursor", tmp_path), Agent.claude).sender == Agent.cursor


def test_of_several_workspace_roots_the_hooks_own_is_judged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fields = stop_event("cursor", tmp_path, workspace_roots=["/other", str(tmp_path)])
    assert parse(fields, Agent.cursor).folder == tmp_path


@pytest.mark.parametrize("data", [b"", b"[]", b"{", b"\xff\xfe\xfd", b"[" * 100_000])
def test_input_that_is_no_event_is_refused(data):
    with pytest.raises(InputError, match="no JSON object"):
        parse_event(data, Agent.claude)


def test_another_event_is_refused():
    with pytest.raises(InputError, match="PreToolUse"):
        parse({"hook_event_name": "PreToolUse"}, Agent.claude)


@pytest.mark.parametrize("agent", Agent)
def test_the_answers_have_the_documented_keys_and_no_others(agent):
    back = {"decision": "block", "reason": "Mend it", "systemMessage": "Failed"}
    told = {"systemMessage": "Failed"}
    if agent == Agent.cursor:
        back, told = {"followup_message": "Mend it"}, {}
    assert format_answer(Answer("Mend it", "Failed"), agent) == back
    assert format_answer(Answer(to_person="Failed"), agent) == told
    assert format_answer(Answer(), agent) == {}


def failing(*names, is_failure=True):
    problems = [OpenFinding(name, f"{name} fails", is_failure) for name in names]
    return Judgement("failed", "It FAILED.\nDetails", f"All about {names}", problems)


def replies(*judgements):
    session = HookSession(Start(None, "tree", ""), {})
    return [reply_to(session, each, has_changed=True).to_agent for each in judgements]


def test_an_agent_that_keeps_breaking_things_is_sent_back_a_bounded_number_of_times():
    words = replies(*(failing(f"test {number}") for number in range(MAX_TIMES_SENT_BACK + 2)))
    assert list(map(bool, words)) == [True] * MAX_TIMES_SENT_BACK + [False, True]


def test_a_failure_that_outlasts_edits_gets_one_critique_and_one_reminder():
    critique, reminder, *later = replies(*[failing("a")] * 6)
    assert "All about" in critique
    assert ("a fails" in reminder, "All about" in reminder) == (True, False)
    assert later == [""] * 4


def test_what_a_person_can_accept_is_said_once():
    words = replies(*[failing("a", is_failure=False)] * 3)
    assert list(map(bool, words)) == [True, False, False]


def test_a_failure_that_returns_is_sent_back_in_other_words():
    first, _, again = replies(failing("a"), PASSED, failing("a"))
    assert "a fails" in again
    assert again != first


def test_the_person_hears_if_the_agent_undoes_its_work_after_a_critique():
    session = HookSession(Start(None, "tree", ""), {})
    reply_to(session, failing("a"), has_changed=True)
    unchanged = Judgement("unchanged", "")
    assert "undone its edits" in reply_to(session, unchanged, has_changed=True).to_person
    assert reply_to(session, unchanged, has_changed=False) == Answer()


def test_a_failed_tree_that_is_unchanged_goes_to_the_person_each_time():
    session = HookSession(Start(None, "tree", ""), {})
    assert reply_to(session, failing("a"), has_changed=True).to_agent
    for _ in range(2):
        answer = reply_to(session, failing("a"), has_changed=False)
        assert (answer.to_agent, "FAILED" in answer.to_person) == ("", True)
