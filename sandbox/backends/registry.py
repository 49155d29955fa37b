"""The back ends by name, and the choice among them."""

import sys
from collections.abc import Callable
from pkgutil import resolve_name

from proofmill.sandbox.exec.protocol import Backend, NoEngine, SandboxError

# Named as text, so that a back end's libraries are imported only when it is used.
BACKENDS = {
    "docker": "proofmill.sandbox.backends.docker_containers:DockerBackend",
    "bwrap": "proofmill.sandbox.backends.bubblewrap:BubblewrapBackend",
    "none": "proofmill.sandbox.backends.unconfined:UnconfinedBackend",
}


def open_backend(name: str | None, say: Callable[[str], None]) -> Backend:
    """The named back end, ready for use. With no name: Docker, or bubblewrap if no engine runs."""
    if name:
        backend: Backend = resolve_name(BACKENDS[name])()
        backend.prepare(say)
        return backend
    try:
        return open_backend("docker", say)
    except NoEngine as no_engine:
        if sys.platform != "linux":
            raise
        try:
            return open_backend("bwrap", say)
        except SandboxError as error:
            raise SandboxError(
                f"There is no sandbox to run code in.\n{no_engine}\nOr: {error}"
            ) from None
