"""What is taken from the files that a command-line agent leaves."""

from proofmill.harness.agents.agent_command import configure_cli_agent
from proofmill.harness.agents.cli_generator import parse_disputes, sanitize_changes
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.git.tree import Entry, Tree
from proofmill.tasks.settings.model import AgentSettings

TOKEN = "dummy-token-of-some-length"


def test_scratch_files_and_keys_stay_out_of_an_attempt(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", TOKEN)
    before = Tree().overlay({"a.py": Entry.of(b"old")})
    files = {"a.py": TOKEN, "b.py": "new", ".aider.tags.cache.v4/cache.db": "", TOKEN: ""}
    after = before.overlay({path: Entry.of(text.encode()) for path, text in files.items()})
    kept = sanitize_changes(
        CollectedChanges(after), before, configure_cli_agent(AgentSettings(preset="aider"), None)
    )
    assert {path: kept.tree.text(path) for path in kept.tree} == {"a.py": "old", "b.py": "new"}
    why = "it holds the value of ANTHROPIC_API_KEY"
    assert kept.left_out == {"a.py": why, "$ANTHROPIC_API_KEY": why}


def test_disputes_are_read_as_agents_write_them():
    text = "Hello.\r\n- `one`: It says 2.\r\nNote: the goal says 3.\r\n**two:** No.\nthree:\n"
    assert parse_disputes(text, {"one", "two", "three"}) == {
        "one": "It says 2.\nNote: the goal says 3.",
        "two": "No.",
    }
