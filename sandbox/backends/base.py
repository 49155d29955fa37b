"""The base class of all back ends. It keeps track of their sandboxes, so none is left behind."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from proofmill.sandbox.backends.prestarted import Prestarted
from proofmill.sandbox.cache_cap import collect, read_cap
from proofmill.sandbox.exec.protocol import Sandbox, SandboxError, SandboxOptions
from proofmill.sandbox.git.tree import Tree

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
_STOPPED = "The work has been stopped."
_FIRST_OPTIONS = 5


class TrackingBackend(ABC):
    """Implements the part of `Backend` that opens and closes sandboxes."""

    name: str
    closes_in_background = False

    def __init__(self) -> None:
        read_cap()  # A bad value is refused before the work, and not after it.
        self._sandboxes: list[Sandbox] = []
        self._closed = False
        self._lock = threading.Lock()
        self._background = ThreadPoolExecutor(2)
        self._prestarted = Prestarted(self._start_in_background, self.discard)
        self.first_options: list[SandboxOptions] = []

    @abstractmethod
    def _launch(self, options: SandboxOptions, *, installing: bool) -> Sandbox:
        """Start a sandbox. With `installing`, its environment is writable."""

    def open(self, options: SandboxOptions, tree: Tree | None = None) -> Sandbox:
        is_offline = not (options.network or options.fetches_packages or options.network_of)
        if options.environment and is_offline and len(self.first_options) < _FIRST_OPTIONS:
            self.first_options.append(options)
        prestarted = self._prestarted.take(options)
        if prestarted:
            try:
                return _load(prestarted, tree or Tree())  # Even an empty one shows that it lives.
            except SandboxError:
                logger.debug("A pre-started sandbox has died. Starting another.")
        if tree is None:
            return self._start(options)
        return self.open_extra(options, tree)

    def open_extra(self, options: SandboxOptions, tree: Tree) -> Sandbox:
        return _load(self._start(options), tree)

    def prestart(self, wanted: Iterable[SandboxOptions]) -> None:
        self._prestarted.keep(wanted)

    def _start_in_background(self, options: SandboxOptions) -> Future[Sandbox]:
        return self.in_background(lambda: self._start(options))

    def _start(self, options: SandboxOptions, *, installing: bool = False) -> Sandbox:
        if self._closed:
            raise SandboxError(_STOPPED)
        if installing:  # It may replace the environment of those that are waiting.
            self.prestart([])
        logger.debug(
            "Starting a %s sandbox: environment %s, network %s, browser %s",
            self.name,
            options.environment,
            options.network,
            options.browser,
        )
        sandbox = self._launch(options, installing=installing)
        with self._lock:
            still_open = [other for other in self._sandboxes if not other.closed]
            self._sandboxes = [*still_open, sandbox]
            closed_meanwhile = self._closed
        if closed_meanwhile:
            sandbox.close()
            raise SandboxError(_STOPPED)
        return sandbox

    def in_background(self, work: Callable[[], _T]) -> Future[_T]:
        try:
            return self._background.submit(work)
        except RuntimeError:
            raise SandboxError(_STOPPED) from None

    def discard(self, sandbox: Sandbox) -> None:
        with suppress(SandboxError):  # The back end is closing, and closes the sandbox too.
            self.in_background(sandbox.close)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._background.shutdown(wait=False, cancel_futures=True)
        if self.closes_in_background:
            threading.Thread(target=self._close_sandboxes).start()
        else:
            self._close_sandboxes()

    def _close_sandboxes(self) -> None:
        threads = [threading.Thread(target=sandbox.close) for sandbox in self._sandboxes]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        self._background.shutdown()
        self._collect_cache()

    def _collect_cache(self) -> None:
        collect()


def _load(sandbox: Sandbox, tree: Tree) -> Sandbox:
    try:
        sandbox.load(tree)
    except SandboxError:
        sandbox.close()
        raise
    return sandbox
