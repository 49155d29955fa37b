"""A scripted program as planner and reviewer, in a real sandbox."""

import struct
from contextlib import closing

import pytest
from pydantic import BaseModel

from proofmill.harness.agents.cli_agent import configure_cli_agent
from proofmill.harness.agents.structured_agent import MAX_STARTS, CliStructuredAgent
from proofmill.harness.errors import AgentError
from proofmill.harness.models.tools import Finished, ImageResult, Tool, ToolError
from proofmill.harness.record.budget import Budget, BudgetSpent
from proofmill.harness.record.result import Usage
from proofmill.harness.roles.structured_agent import AgentRequest
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import SandboxOptions
from proofmill.sandbox.git.tree import Entry, Tree
from proofmill.tasks.settings.model import AgentSettings
from support.backends import quickest

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1, 1)
KEY = "dummy-key-of-some-length"
# Hands in, as the answer, what the commands before it print.
SAY = """ | tr -d '"' | tr '\\n' ' ' | sed 's/.*/{"word": "yes &"}/' | proofmill-tool submit"""


class Answer(BaseModel):
    word: str


def submit(answer):
    if not answer.word.startswith("yes"):
        raise ToolError(f"{answer.word} is not yes.")
    raise Finished(answer.word.strip())


@pytest.fixture(scope="module")
def backend():
    with closing(open_backend(quickest(), print)) as backend:
        yield backend


@pytest.fixture
def consult(backend, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)

    def consult(script, role="reviewer", minutes=5):
        program = configure_cli_agent(AgentSettings(command=script, env=["MY_KEY"]), None)
        budget = Budget(Usage())
        budget.max_minutes = minutes
        look = Tool("look", "Look.", Answer, lambda given: ImageResult(f"Saw {given.word}.", PNG))
        answers = [Tool("submit", "Answer.", Answer, submit)]
        files = Tree().overlay({"a.txt": Entry.of(b"content")})
        emit = consult.events.append
        structured_agent = CliStructuredAgent(
            program, backend, SandboxOptions(), budget, emit, print, "mine"
        )
        return structured_agent.consult(
            AgentRequest(role, "Be fair.", "Is it?", answers, files, [look], 4)
        )

    consult.events = []
    return consult


def test_host_side_tools_and_their_pictures_can_be_reached_side_by_side(consult):
    script = """
    for word in a b; do proofmill-tool look '{"word": "'$word'"}' > $word & done; wait
    (head -qn1 a b; tail -c +2 "$(sed -n 's/.*the file //p' a)" | head -c 3)"""
    assert consult(script + SAY).value == "yes Saw a. Saw b. PNG"


def test_each_mistake_is_told_and_can_be_corrected(consult):
    script = """(
    echo '{"word": "no"}' | proofmill-tool submit; echo $?
    echo '{"word"' | proofmill-tool submit
    echo '{}' | proofmill-tool submit
    proofmill-tool sbumit </dev/null)"""
    told = consult(script + SAY).value
    for part in ("no is not yes. 1", "not valid JSON", "word: Field required", "no tool named"):
        assert part in told


def test_an_answer_in_a_file_is_corrected_in_a_further_start(consult):
    script = r"""
    word=no; grep -q 'no is not yes' "$PROOFMILL_PROMPT" && word="yes $PROOFMILL_ROLE"
    printf '\357\273\277```json\r\n{"word": "%s"}\r\n```\r\n' "$word" > "$PROOFMILL_ANSWER" """
    assert consult(script, "planner").value == "yes planner"


@pytest.mark.parametrize(("role", "here"), [("planner", " a.txt"), ("reviewer", "")])
def test_a_reviewer_does_not_start_among_the_changes_own_settings(consult, role, here):
    script = '(cat "$PROOFMILL_FILES/a.txt"; echo; ls a.txt; ls "$HOME"; touch "$HOME/memory")'
    assert [consult(script + SAY, role).value for _ in "12"] == [f"yes content{here}"] * 2


def test_starts_calls_and_time_are_bounded(consult):
    assert consult("echo Looks fine.").value is None
    assert sum(event.type == "replied" for event in consult.events) == MAX_STARTS
    assert consult("while :; do proofmill-tool submit '{}'; done").reason == "turn_cap"
    with pytest.raises(BudgetSpent):
        consult("sleep 600", minutes=0.02)


def test_a_usage_limit_is_an_error_and_the_key_reaches_no_record(consult):
    script = """proofmill-tool look "{\\"word\\": \\"$MY_KEY\\"}"; echo Limit for $MY_KEY; exit 1"""
    with pytest.raises(AgentError, match=r"status 1.*as reviewer.\nLimit for \$MY_KEY"):
        consult(script)
    assert "Saw $MY_KEY" in str(consult.events)
    assert KEY not in str(consult.events)
