"""Tells a project's plain, main sessions from those for other purposes."""

import re

from proofmill.sandbox.env.discovery.calls import Session, cpython_version
from proofmill.sandbox.env.discovery.pythons import minor_of

_OTHER_PURPOSE = re.compile(
    # Other versions of the dependencies.
    r"nightly|dev|devdeps|devel|development|upstream|pre|prerelease|experimental|unstable|canary"
    r"|min|minimum|minimal|mindeps|minversions?|lowest|oldest|(dj|django)(main|master|dev)"
    # Other platforms.
    r"|pypy|graalpy|pyodide|emscripten|wasm|cygwin|win|windows|macos|alpine|musl|qemu|gpu|cuda"
    # Other tests.
    r"|docs?|doctests?|e2e|bench|benchmarks?|codspeed|perf|fuzz|smoke|downstream|examples?"
    r"|notebooks?|mypy|pyright|typing|asan|tsan|sanitizers?|valgrind|memray"
    r"|release|publish|deploy|wheels?|sdist"
)
_OTHER_VERSIONS = re.compile(r"^--pre$|^(--resolution=)?lowest|/archive/(main|master)\.")
_USUAL_WORDS = """yml ci cd main build run check test tests testing unit py python cpython x default
    normal latest highest stable all full cov coverage dj django sqlite linux ubuntu"""
_BRANCH = re.compile(r"main|master|head")
SERVICE = re.compile(
    r"(?i)postgres|postgis|psql|psycopg|(?<![a-z])pg|mysql|maria|oracle|mssql|cockroach|redis"
    r"|valkey|mongo|rabbit|amqp|memcache|elastic|kafka|minio|broker"
)


def other_purposes(session: Session) -> int:
    """Count the signs that a session is not the one that judges an ordinary change."""
    count = 0
    if re.search(r"pypy|graal|\dt\b|-dev|(?<![\d.])2\.?7", session.python or ""):
        count += 2
    for place, label in enumerate(session.labels):
        words = _words(label)
        # A job may be called `main`, but a matrix value of that name is a dependency's branch.
        is_branch = place > 1 and any(_BRANCH.fullmatch(word) for word in words)
        count += is_branch or any(_OTHER_PURPOSE.fullmatch(word) for word in words)
    installed = [
        arg for call in session.calls if call.program in ("pip", "uv") for arg in call.args
    ]
    return count + any(_OTHER_VERSIONS.search(arg) for arg in installed)


def _words(label: str) -> list[str]:
    return re.findall(r"e2e|[a-z]+", label.lower())


def unusual_words(session: Session) -> int:
    """Count the words that make a session a variant, as in `tests-without-numpy`."""
    words = {word for label in session.labels for word in _words(label)}
    return len(words - set(_USUAL_WORDS.split()))


def python_distance(session: Session, python: str) -> int:
    """Return how far a session's Python is from this one. One that names none is next best."""
    own = cpython_version(session.python)
    if not own or not cpython_version(python):
        return 1
    return 2 * abs(minor_of(own) - minor_of(python))


def version_numbers(session: Session) -> list[int]:
    """Return the numbers in a session's labels, by which `django52` comes after `django42`."""
    versions = re.findall(r"\d[\d.]{1,8}", " ".join(session.labels))
    return [int(digit) for version in versions for digit in version.replace(".", "")]
