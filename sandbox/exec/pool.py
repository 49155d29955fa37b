"""Sandboxes that are started and filled ahead of need.

Each is handed out once. Until then only our own git has run in it, so it is as good as a new one.
"""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress

from proofmill.sandbox.exec.git_folder import restage_files, stage_files
from proofmill.sandbox.exec.protocol import Backend, Sandbox, SandboxError, SandboxOptions
from proofmill.sandbox.git.tree import Tree

_Spare = tuple[SandboxOptions, Tree, Future[Sandbox]]


class SandboxPool:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._stock: list[_Spare] = []
        self._lock = threading.Lock()

    def stock(self, wanted: Sequence[tuple[SandboxOptions, Tree]]) -> None:
        """Keep one for each of these, and no others. A tree need only be like the one to come."""
        with self._lock:
            old, self._stock = self._stock, []
            for options, tree in wanted:
                self._stock.append(_pick(old, options) or self._start(options, tree))
        for _, _, coming in old:
            if not coming.cancel():
                coming.add_done_callback(self._drop)

    def _start(self, options: SandboxOptions, tree: Tree) -> _Spare:
        def fill() -> Sandbox:
            sandbox = self._open_new(options, tree)
            if tree:
                stage_files(sandbox)
            return sandbox

        return options, tree, self._backend.in_background(fill)

    def _drop(self, came: Future[Sandbox]) -> None:
        if came.exception() is None:
            self._backend.discard(came.result())

    def open(self, options: SandboxOptions, tree: Tree) -> Sandbox:
        """A sandbox that holds this tree, and in which no code of the project has run."""
        with self._lock:
            spare = _pick(self._stock, options)
        if spare and not spare[2].cancel():
            # One that has died while it waited is no reason to fail.
            with suppress(SandboxError, CancelledError):
                return self._refill(spare[2].result(), spare[1], tree)
        return self._open_new(options, tree)

    def _refill(self, sandbox: Sandbox, old: Tree, tree: Tree) -> Sandbox:
        with _closed_on_error(sandbox):
            sandbox.load(tree, as_new=bool(old))
            if old:
                restage_files(sandbox, old, tree)
        return sandbox

    def _open_new(self, options: SandboxOptions, tree: Tree) -> Sandbox:
        sandbox = self._backend.open(options)
        with _closed_on_error(sandbox):
            sandbox.load(tree)
        return sandbox


@contextmanager
def _closed_on_error(sandbox: Sandbox) -> Iterator[None]:
    try:
        yield
    except SandboxError:
        sandbox.close()
        raise


def _pick(spares: list[_Spare], options: SandboxOptions) -> _Spare | None:
    for number, spare in enumerate(spares):
        if spare[0] == options:
            return spares.pop(number)
    return None
