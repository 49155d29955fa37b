"""Makes sure that the agent's sandbox cannot read the suite, which holds the answers."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import SandboxOptions
from proofmill.tasks.errors import InputError


def check_sandbox(name: str | None, secrets: Sequence[Path], say: Callable[[str], None]) -> None:
    """Also builds the image, if there is none yet, before the workers would each try to."""
    with closing(open_backend(name, say)) as backend:
        if backend.name == "none":
            say("With --sandbox none, an agent can read the reference solutions and the grading.")
        elif backend.name != "docker":  # Only a container has none of the host's files.
            sandbox = backend.open(SandboxOptions())
            for path in map(Path.resolve, secrets):
                is_there = ["sh", "-c", 'test -f "$1" || ls -A "$1" | grep -q .', "sh", str(path)]
                if path.parent.parent != path.parent and sandbox.run(is_there, timeout=60).ok:
                    raise InputError(
                        f"An agent in {backend.name} could read {path}, and so the answers. "
                        "Move it out of the system's folders, or use --sandbox docker."
                    )
