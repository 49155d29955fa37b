import pytest


@pytest.fixture(autouse=True)
def _no_logins(monkeypatch):
    """No agent under test can be handed the caller's own login."""
    for name in ("CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN"):
        monkeypatch.delenv(name, raising=False)
