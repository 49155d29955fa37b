"""A strict stand-in for the Messages API, on this machine. It needs only the standard library."""

from proofmill.harness.models.loopback.answers import (
    Answer,
    BrokenStream,
    HttpFault,
    Respond,
    Stopped,
    scripted,
)
from proofmill.harness.models.loopback.server import LoopbackServer

__all__ = [
    "Answer",
    "BrokenStream",
    "HttpFault",
    "LoopbackServer",
    "Respond",
    "Stopped",
    "scripted",
]
