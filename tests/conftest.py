import os
import signal
from pathlib import Path

import pytest

# Kept between test runs, so that each environment is installed once.
CACHE = Path(__file__).parent.parent / ".test_cache"
KEPT = ("PROOFMILL_CHROMIUM", "GIT_SSL_CAINFO")


@pytest.fixture(autouse=True, scope="session")
def _clean_surroundings():
    """No test can reach a model service, spend a real key, or read the caller's settings."""
    # A background job ignores SIGINT and passes that on, and some tests press Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if (
                name.startswith(("ANTHROPIC_", "OPENAI_", "PROOFMILL_", "GIT_"))
                and name not in KEPT
            ):
                patch.delenv(name)
        patch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")
        patch.setenv("PROOFMILL_HOME", str(CACHE))
        patch.setenv("UV_PYTHON_DOWNLOADS", "never")
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        yield
