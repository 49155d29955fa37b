import pytest


@pytest.fixture(autouse=True)
def _no_logins(monkeypatch):
    """Keep the caller's own logins from the agents under test."""
    for name in ("CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN"):
        monkeypatch.delenv(name, raising=False)
