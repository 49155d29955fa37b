"""The back ends by name, and the choice among them."""

import logging
import sys
from collections.abc import Callable
from pkgutil import resolve_name

from proofmill.sandbox.exec.protocol import Backend, NoEngine, SandboxError

logger = logging.getLogger(__name__)

# Named as text, so that a back end's libraries are imported only when it is used.
BACKENDS = {
    "docker": "proofmill.sandbox.backends.docker_containers:DockerBackend",
    "bwrap": "proofmill.sandbox.backends.bubblewrap:BubblewrapBackend",
    "none": "proofmill.sandbox.backends.unconfined:UnconfinedBackend",
}


def open_backend(name: str | None, say: Callable[[str], None]) -> Backend:
    """Return the named back end, ready for use.

    With no name, that is Docker, or bubblewrap if no engine can be reached.
    """
    if not name:
        return _open_default(say)
    backend_class = resolve_name(BACKENDS[name])
    backend: Backend = backend_class()
    backend.prepare(say)
    logger.info("Using the %s back end", name)
    return backend


def _open_default(say: Callable[[str], None]) -> Backend:
    try:
        return open_backend("docker", say)
    except NoEngine as error:
        if sys.platform != "linux":
            raise
        docker_problem = str(error)
    logger.info("No Docker engine can be reached. Trying bubblewrap.")
    try:
        return open_backend("bwrap", say)
    except SandboxError as error:
        raise SandboxError(
            f"There is no sandbox to run code in.\n{docker_problem}\nOr: {error}"
        ) from None
