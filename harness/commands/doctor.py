"""`doctor`: tries each part of the set-up, and names the fix for any that fails."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

from proofmill.evaluators.checks.environment import require_environment
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import pluralize
from proofmill.evaluators.verdict import Check
from proofmill.harness.agents.cli_agent import BUILTIN, choose_agent, configure_cli_agent
from proofmill.harness.agents.install import install_agent
from proofmill.harness.agents.presets import PRESETS
from proofmill.harness.config import Options, SettingsLayers
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, INPUT_ERRORS
from proofmill.harness.models.endpoint import MissingKey
from proofmill.harness.models.providers import open_model
from proofmill.harness.run import preflight
from proofmill.sandbox import cache
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import SandboxOptions
from proofmill.sandbox.git.command import RepositoryError
from proofmill.sandbox.git.repository import open_repository
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings


class _NotNeeded(Exception):
    """Something is missing that only some commands need."""


def diagnose(request: Options, say: Callable[[str], None]) -> Iterator[Check]:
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
            "agents",
        ):
            try:
                yield Check(key=key, status="passed", summary=getattr(doctor, key)())
            except _NotNeeded as why:
                yield Check(key=key, status="not_applicable", summary=str(why))
            except (*INPUT_ERRORS, *INFRASTRUCTURE_ERRORS) as error:
                yield Check(key=key, status="failed", summary=str(error))


class _Doctor:
    def __init__(self, request: Options, say: Callable[[str], None], cleanup: ExitStack) -> None:
        self._request, self._say, self._cleanup = request, say, cleanup
        self._tree = Tree()
        self._version: str | None = None
        self._settings = Settings()
        self._runtime: EvaluationRuntime | None = None

    def repository(self) -> str:
        try:
            repository = self._cleanup.enter_context(open_repository(self._request.repo))
        except RepositoryError as error:
            raise _NotNeeded(str(error)) from None
        self._tree = repository.tree(repository.snapshot())
        self._version = repository.tagged_version(repository.commit("HEAD"))
        return f"{repository.project}, {pluralize(len(self._tree), 'file')}"

    def settings(self) -> str:
        self._settings = SettingsLayers.read(self._request, Tree(), self._tree).settings()
        return "valid"

    def cache(self) -> str:
        cache.store_json("doctor", "writable", True)
        return str(cache.home())

    def sandbox(self) -> str:
        backend = self._cleanup.enter_context(
            closing(open_backend(self._settings.sandbox, self._say))
        )
        backend.open(SandboxOptions()).close()
        self._runtime = EvaluationRuntime(backend, self._settings, self._version, self._say)
        return backend.name

    def _needed_lab(self) -> EvaluationRuntime:
        if self._runtime is None:
            raise _NotNeeded("cannot be tried without a sandbox")
        return self._runtime

    def browser(self) -> str:
        preflight.check_browser(self._needed_lab())
        return "Chromium starts in the sandbox"

    def environment(self) -> str:
        installed = require_environment(self._needed_lab(), self._tree).installed
        tools = [
            f"{name} {installed.versions.get(name, 'missing')}"
            for name in ("pytest", "mypy", "ruff")
        ]
        return f"{pluralize(len(installed.versions), 'package')}, with {', '.join(tools)}"

    def model(self) -> str:
        roles = [role for _, role in self._settings.roles if role.agent in (None, BUILTIN)]
        models, missing = [], None
        for name, stated in dict.fromkeys((role.model, role.context_tokens) for role in roles):
            try:
                model = open_model(name)
            except MissingKey as error:
                missing = error
                continue
            preflight.check_model(model, self._settings)
            models.append(f"{model.name} ({stated or model.context_tokens:,} tokens)")
        tried = ", ".join(models)
        if missing:
            working = f" These work: {tried}." if tried else ""
            raise _NotNeeded(f"{missing} `check` and `demo` work without.{working}")
        if not models:
            raise _NotNeeded("agents play every role")
        return tried

    def agents(self) -> str:
        """Installs those that the roles name. None is given a task, since that would cost."""
        settings, ready = self._settings, []
        for name, role in settings.roles:
            if role.agent and (agent := choose_agent(role.agent, settings, name)):
                program = configure_cli_agent(agent, role.chosen_model)
                install_agent(self._needed_lab().backend, program, None, self._say)
                ready.append(f"{role.agent} as {name}")
        if ready:
            return ", ".join(ready)
        usable = [name for name in {**PRESETS, **settings.agents} if self._has_its_key(name)]
        raise _NotNeeded(f"no role names one; --agent can be {', '.join([BUILTIN, *usable])}")

    def _has_its_key(self, agent: str) -> bool:
        try:
            return choose_agent(agent, self._settings) is not None
        except MissingKey:
            return False
