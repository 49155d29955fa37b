"""A scripted command-line agent as planner and reviewer, in a real sandbox."""

import base64
import struct
from contextlib import closing

import pytest
from pydantic import BaseModel

from proofmill.harness.agents.agent_command import configure_cli_agent
from proofmill.harness.agents.cli_structured_agent import MAX_STARTS, CliStructuredAgent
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
# Submits, as the answer, what the commands before it print.
SUBMIT_OUTPUT = (
    """ | tr -d '"' | tr '\\n' ' ' | sed 's/.*/{"word": "yes &"}/' | proofmill-tool submit"""
)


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
def ask(backend, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)

    def ask(script, role="reviewer", minutes=5):
        agent = configure_cli_agent(AgentSettings(command=script, env=["MY_KEY"]), None)
        budget = Budget(Usage())
        budget.max_minutes = minutes
        look = Tool("look", "Look.", Answer, lambda given: ImageResult(f"Saw {given.word}.", PNG))
        answers = [Tool("submit", "Answer.", Answer, submit)]
        files = Tree().overlay({"a.txt": Entry.of(b"content")})
        emit = ask.events.append
        structured_agent = CliStructuredAgent(agent, backend, SandboxOptions(), budget, emit, print)
        return structured_agent.ask(
            AgentRequest(role, "Be fair.", "Is it?", answers, files, [look], 4)
        )

    ask.events = []
    return ask


def test_host_tools_can_be_called_in_parallel_and_return_pictures(ask):
    script = """
    for word in a b; do proofmill-tool look '{"word": "'$word'"}' > $word & done; wait
    (head -qn1 a b; tail -c +2 "$(sed -n 's/.*the file //p' a)" | head -c 3)"""
    assert ask(script + SUBMIT_OUTPUT).value == "yes Saw a. Saw b. PNG"


def test_each_mistake_is_reported_and_can_be_corrected(ask):
    script = """(
    echo '{"word": "no"}' | proofmill-tool submit; echo $?
    echo '{"word"' | proofmill-tool submit
    echo '{}' | proofmill-tool submit
    proofmill-tool sbumit </dev/null)"""
    feedback = ask(script + SUBMIT_OUTPUT).value
    for part in ("no is not yes. 1", "not valid JSON", "word: Field required", "no tool named"):
        assert part in feedback


def test_an_answer_in_a_file_is_corrected_in_another_start(ask):
    script = r"""
    word=no; grep -q 'no is not yes' "$PROOFMILL_PROMPT" && word="yes $PROOFMILL_ROLE"
    printf '\357\273\277```json\r\n{"word": "%s"}\r\n```\r\n' "$word" > "$PROOFMILL_ANSWER" """
    assert ask(script, "planner").value == "yes planner"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_an_answer_in_utf_16_without_a_mark_is_read_in_any_script(ask, encoding):
    sentence = "日本語の文章です" * 200
    data = f'{{"word": "yes {sentence} {KEY}"}}'.encode(encoding)
    script = f'echo {base64.b64encode(data).decode()} | base64 -d > "$PROOFMILL_ANSWER"'
    assert ask(script).value == f"yes {sentence} $MY_KEY"


@pytest.mark.parametrize(("role", "here"), [("planner", " a.txt"), ("reviewer", "")])
def test_a_reviewer_starts_outside_the_folder_under_review(ask, role, here):
    script = '(cat "$PROOFMILL_FILES/a.txt"; echo; ls a.txt; ls "$HOME"; touch "$HOME/memory")'
    assert [ask(script + SUBMIT_OUTPUT, role).value for _ in "12"] == [f"yes content{here}"] * 2


def test_starts_calls_and_time_are_bounded(ask):
    assert ask("echo Looks fine.").value is None
    assert sum(event.type == "replied" for event in ask.events) == MAX_STARTS
    assert ask("while :; do proofmill-tool submit '{}'; done").reason == "turn_cap"
    with pytest.raises(BudgetSpent):
        ask("sleep 600", minutes=0.02)


def test_a_usage_limit_is_an_error_and_the_key_reaches_no_record(ask):
    script = """proofmill-tool look "{\\"word\\": \\"$MY_KEY\\"}"; echo Limit for $MY_KEY; exit 1"""
    with pytest.raises(AgentError, match=r"status 1.*as reviewer.\nLimit for \$MY_KEY"):
        ask(script)
    assert "Saw $MY_KEY" in str(ask.events)
    assert KEY not in str(ask.events)
