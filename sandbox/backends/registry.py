"""The back ends by name, and the choice among them."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Sequence
from pkgutil import resolve_name

from proofmill.sandbox.exec.protocol import Backend, NoEngine, SandboxError, SandboxOptions

logger = logging.getLogger(__name__)

# Named as text, so that a back end's libraries are imported only when it is used.
BACKENDS = {
    "docker": "proofmill.sandbox.backends.docker_containers:DockerBackend",
    "bwrap": "proofmill.sandbox.backends.bubblewrap:BubblewrapBackend",
    "none": "proofmill.sandbox.backends.unconfined:UnconfinedBackend",
}

_opened_ahead: dict[str, Backend] = {}
_latest: deque[Backend] = deque(maxlen=1)


def open_backend(name: str | None, say: Callable[[str], None]) -> Backend:
    """Return the named back end, ready for use.

    With no name, that is Docker, or bubblewrap if no engine can be reached.
    """
    if not name:
        return _open_default(say)
    backend = _opened_ahead.pop(name, None)
    if backend is None:
        backend_class: type[Backend] = resolve_name(BACKENDS[name])
        backend = backend_class()
    backend.prepare(say)
    logger.info("Using the %s back end", name)
    _latest.append(backend)
    return backend


def open_ahead(name: str, wanted: Sequence[SandboxOptions]) -> None:
    """Open a back end and start these sandboxes, for the next `open_backend` of that name."""
    backend = _opened_ahead[name] = open_backend(name, lambda _: None)
    backend.closes_in_background = True
    _latest.clear()
    # Asking for an environment also keeps it in the cache for as long as this process lives.
    backend.prestart(
        [each for each in wanted if each.environment and backend.has_environment(each.environment)]
    )


def close_opened_ahead() -> None:
    """Close the back ends from `open_ahead` that nothing has taken."""
    while _opened_ahead:
        _opened_ahead.popitem()[1].close()


def latest_backend() -> Backend | None:
    """Return the back end that `open_backend` returned last. It may have been closed."""
    return next(iter(_latest), None)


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
