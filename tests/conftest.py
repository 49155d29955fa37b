import os
import signal
from pathlib import Path

import pytest

# Kept between test runs, so that each environment is installed once.
CACHE = Path(__file__).parent.parent / ".test_cache"
PROVIDER_VARIABLES = (
    *("ANTHROPIC_", "AWS_", "AZURE_", "CLOUD_ML_", "CLOUDSDK_", "GEMINI_", "GOOGLE_"),
    *("LLAMA_", "OLLAMA_", "OPENAI_", "OPENROUTER_", "VLLM_"),
)
KEPT = ("PROOFMILL_CHROMIUM", "GIT_SSL_CAINFO")


@pytest.fixture(autouse=True, scope="session")
def _clean_surroundings():
    """No test can reach a model service, spend a real key, or read the caller's settings."""
    # A background job ignores SIGINT and passes that on, and some tests press Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith((*PROVIDER_VARIABLES, "PROOFMILL_", "GIT_")) and name not in KEPT:
                patch.delenv(name)
        patch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")
        # No SDK may find the login of whoever runs the tests, or ask a cloud's metadata service.
        for name in ("ANTHROPIC_CONFIG_DIR", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, str(CACHE / "no-login"))
        patch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(CACHE / "no-login"))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_GCE_CHECK", "true")
        patch.setenv("PROOFMILL_HOME", str(CACHE))
        patch.setenv("PROOFMILL_STANDBY", "0")
        patch.setenv("UV_PYTHON_DOWNLOADS", "never")
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        yield
