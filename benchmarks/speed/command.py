"""One command of the generator's `shell` tool, against `docker exec CONTAINER bash -lc COMMAND`.

The latter is how mini-swe-agent runs each of its commands. Both use the same image.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from measuring import Row, in_turns, must, seconds

from proofmill.harness.roles.generator import SandboxTools, ShellArguments
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import SandboxOptions

_COMMAND = "echo ready"


def _timed(run: Callable[[], str]) -> Callable[[], float]:
    def checked() -> None:
        if not (output := run()).startswith("ready\n"):
            sys.exit(f"The command printed {output!r}")

    return lambda: 1000 * seconds(checked)


def measure(folder: Path) -> Iterator[Row]:
    with closing(open_backend("docker", lambda _: None)) as backend:
        work = SimpleNamespace(sandbox=backend.open(SandboxOptions()))
        tools = SandboxTools(work, SimpleNamespace(seconds_left=60))
        start = ("docker", "run", "--rm", "--detach", "--network=none", backend.identity())
        container = must(*start, "sleep", "600").strip()
        try:
            ours = _timed(lambda: tools.shell(ShellArguments(command=_COMMAND)))
            usual = _timed(lambda: must("docker", "exec", container, "bash", "-lc", _COMMAND))
            yield Row("One generator command", *in_turns(100, ours, usual), "ms", "faster", 15)
        finally:
            must("docker", "rm", "--force", container)
