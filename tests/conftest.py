import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def _no_model_service():
    """No test can reach a model service or spend a real key."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("ANTHROPIC_", "OPENAI_")):
                patch.delenv(name)
        patch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")
        yield
