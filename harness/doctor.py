"""`doctor`: tries each part of the set-up, and names the fix for any that fails."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

from proofmill.evaluators.dependencies import insist
from proofmill.evaluators.lab import Lab
from proofmill.evaluators.verdict import Check
from proofmill.evaluators.wording import count
from proofmill.harness import preflight
from proofmill.harness.configuration import Request, Sources
from proofmill.harness.errors import BAD_INPUT, BREAKDOWNS
from proofmill.harness.models.providers import open_model
from proofmill.sandbox import cache
from proofmill.sandbox.backends.table import open_backend
from proofmill.sandbox.git import RepositoryError
from proofmill.sandbox.protocol import Options
from proofmill.sandbox.repository import open_repository
from proofmill.sandbox.tree import Tree
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings import Settings


class _NotNeeded(Exception):
    """Something is missing that only some commands need."""


def examine(request: Request, say: Callable[[str], None]) -> Iterator[Check]:
    with ExitStack() as cleanup:
        doctor = _Doctor(request, say, cleanup)
        for key in (
            "repository",
            "settings",
            "cache",
            "sandbox",
            "browser",
            "environment",
            "model",
        ):
            try:
                yield Check(key=key, status="passed", summary=getattr(doctor, key)())
            except _NotNeeded as why:
                yield Check(key=key, status="not_applicable", summary=str(why))
            except (*BAD_INPUT, *BREAKDOWNS) as error:
                yield Check(key=key, status="failed", summary=str(error))


class _Doctor:
    def __init__(self, request: Request, say: Callable[[str], None], cleanup: ExitStack) -> None:
        self._request, self._say, self._cleanup = request, say, cleanup
        self._tree = Tree()
        self._version: str | None = None
        self._settings = Settings()
        self._lab: Lab | None = None

    def repository(self) -> str:
        try:
            repository = self._cleanup.enter_context(open_repository(self._request.repo))
        except RepositoryError as error:
            raise _NotNeeded(str(error)) from None
        self._tree = repository.tree(repository.snapshot())
        self._version = repository.tagged_version(repository.commit("HEAD"))
        return f"{repository.project}, {count(len(self._tree), 'file')}"

    def settings(self) -> str:
        self._settings = Sources.read(self._request, Tree(), self._tree).settings()
        return "valid"

    def cache(self) -> str:
        cache.remember("doctor", "writable", True)
        return str(cache.home())

    def sandbox(self) -> str:
        backend = self._cleanup.enter_context(
            closing(open_backend(self._settings.sandbox, self._say))
        )
        backend.open(Options()).close()
        self._lab = Lab(backend, self._settings, self._version, self._say)
        return backend.name

    def _needed_lab(self) -> Lab:
        if self._lab is None:
            raise _NotNeeded("cannot be tried without a sandbox")
        return self._lab

    def browser(self) -> str:
        preflight.check_browser(self._needed_lab())
        return "Chromium starts in the sandbox"

    def environment(self) -> str:
        installed = insist(self._needed_lab(), self._tree).installed
        tools = [
            f"{name} {installed.versions.get(name, 'missing')}"
            for name in ("pytest", "mypy", "ruff")
        ]
        return f"{count(len(installed.versions), 'package')}, with {', '.join(tools)}"

    def model(self) -> str:
        names = list(dict.fromkeys(role.model for _, role in self._settings.roles))
        try:
            models = [open_model(name) for name in names]
        except InputError as error:
            raise _NotNeeded(f"{error} `check` and `demo` work without.") from None
        for model in models:
            preflight.check_model(model, self._settings)
        return ", ".join(names)
