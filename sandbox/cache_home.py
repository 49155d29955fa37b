"""Where the cache is. It stands apart from `cache`, which is slow to import."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """Return PROOFMILL_HOME, or else the user's cache folder for proofmill."""
    path = os.environ.get("PROOFMILL_HOME") or platformdirs.user_cache_dir("proofmill")
    return Path(path).absolute()
