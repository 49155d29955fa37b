"""`proofmill doctor`: try each prerequisite, and say how to fix any that fails."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial

from proofmill.evaluators.checks.environment import require_environment
from proofmill.evaluators.codes import Code
from proofmill.evaluators.describe_environment import describe_environment
from proofmill.evaluators.formatting import pluralize
from proofmill.evaluators.runtime import EvaluationRuntime, open_runtime
from proofmill.evaluators.verdict import Check
from proofmill.harness.agents.agent_command import BUILTIN, choose_agent, configure_cli_agent
from proofmill.harness.agents.install import install_agent
from proofmill.harness.agents.presets import PRESETS
from proofmill.harness.commands.live_call import LiveCall, describe_cost
from proofmill.harness.config import Options, SettingsLayers
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, INPUT_ERRORS
from proofmill.harness.models.endpoint import MissingKey
from proofmill.harness.models.protocol import TokenUsage
from proofmill.harness.models.providers import open_model
from proofmill.harness.run.assign_roles import check_model, open_role_model
from proofmill.harness.run.planning import check_browser
from proofmill.sandbox import cache
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import SandboxError, SandboxOptions
from proofmill.sandbox.git.command import RepositoryError
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings, SettingsByRole


class _NotNeeded(Exception):
    """Something is missing that only some commands need."""


def diagnose(
    options: Options, say: Callable[[str], None], *, live: bool = False
) -> Iterator[Check]:
    """Try each prerequisite in turn, and yield its check. Only `live` costs money."""
    with ExitStack() as resources:
        doctor = _Doctor(options, say, resources)
        yield _run_probe("repository", doctor.try_repository)
        yield _run_probe("settings", doctor.try_settings)
        yield _run_probe("cache", doctor.try_cache)
        yield _run_probe("sandbox", doctor.try_sandbox)
        yield _run_probe("browser", doctor.try_browser)
        yield _run_probe("environment", doctor.try_environment)
        yield _run_probe("model", doctor.try_models)
        yield _run_probe("agents", doctor.try_agents)
        if live:
            for role in SettingsByRole.model_fields:
                yield _run_probe(role, partial(doctor.try_tool_call, role))
            say(f"The live calls cost {describe_cost(doctor.spent)}.")


def _run_probe(key: str, probe: Callable[[], str]) -> Check:
    try:
        return Check(key=key, code=Code.PASSED, status="passed", summary=probe())
    except _NotNeeded as reason:
        code = Code.PREREQUISITE_NOT_NEEDED
        return Check(key=key, code=code, status="not_applicable", summary=str(reason))
    except (*INPUT_ERRORS, *INFRASTRUCTURE_ERRORS) as error:
        return Check(key=key, code=Code.PREREQUISITE_MISSING, status="failed", summary=str(error))


class _Doctor:
    """The probes. Each returns a summary or raises, and later ones use what earlier ones found."""

    def __init__(self, options: Options, say: Callable[[str], None], resources: ExitStack) -> None:
        self._options = options
        self._say = say
        self._resources = resources
        self._tree = Tree()
        self._version: str | None = None
        self._commit_date: str | None = None
        self._settings = Settings()
        self._runtime: EvaluationRuntime | None = None
        self._has_valid_settings = False
        self.spent = TokenUsage(usd=0.0)

    def try_repository(self) -> str:
        try:
            repository = self._resources.enter_context(open_repository(self._options.repo))
        except RepositoryError as error:
            raise _NotNeeded(str(error)) from None
        self._tree = repository.tree(repository.snapshot())
        head = repository.commit("HEAD")
        self._version = repository.tagged_version(head)
        self._commit_date = repository.commit_date(head)
        return f"{repository.project}, {pluralize(len(self._tree), 'file')}"

    def try_settings(self) -> str:
        self._settings = SettingsLayers.read(self._options, Tree(), self._tree).settings()
        self._has_valid_settings = True
        return "valid"

    def try_cache(self) -> str:
        cache.store_json("doctor", "writable", True)
        return str(cache.home())

    def try_sandbox(self) -> str:
        backend = open_backend(self._settings.sandbox, self._say)
        self._resources.enter_context(closing(backend))
        backend.open(SandboxOptions()).close()
        runtime = open_runtime(backend, self._settings, self._version, self._say)
        self._runtime = self._resources.enter_context(closing(runtime))
        return backend.name

    def try_browser(self) -> str:
        runtime = self._require_runtime()
        if runtime.backend.installs_browser and self._settings.app is None:
            raise _NotNeeded("the settings have no `app`; it is installed when an item needs it")
        try:
            check_browser(runtime)
        except SandboxError as error:
            if self._settings.app is None:
                raise _NotNeeded(f"{error} A project with no `app` works without.") from None
            raise
        return "Chromium starts in the sandbox (only web apps need it)"

    def try_environment(self) -> str:
        runtime = self._require_runtime()
        runtime.set_base(self._tree, self._commit_date)
        environment = require_environment(runtime, self._tree)
        chosen = describe_environment(self._tree, environment, self._settings)
        if chosen is None:
            return "the project has no Python"
        versions = environment.installed.versions
        tools = [f"{name} {versions.get(name, 'missing')}" for name in ("pytest", "mypy", "ruff")]
        summary = f"{pluralize(len(versions), 'package')}, with {', '.join(tools)}"
        return "\n".join([summary, *chosen.lines()])

    def try_models(self) -> str:
        """Try each model that plays a role itself, and not through an agent program."""
        wanted = []
        for _, role in self._settings.roles:
            if role.agent in (None, BUILTIN):
                wanted.append((role.model, role.context_tokens))
        if not wanted:
            raise _NotNeeded("agents play every role")

        working = []
        missing_key = None
        for name, context_tokens in dict.fromkeys(wanted):
            try:
                model = open_model(name)
            except MissingKey as error:
                missing_key = error
                continue
            check_model(model, self._settings)
            working.append(f"{model.name} ({context_tokens or model.context_tokens:,} tokens)")
        if missing_key is None:
            return ", ".join(working)
        reason = f"{missing_key} `check` and `demo` work without."
        if working:
            reason += f" These work: {', '.join(working)}."
        raise _NotNeeded(reason)

    def try_tool_call(self, role_name: str) -> str:
        """Have the role's model call one of its tools, and take the result."""
        if not self._has_valid_settings:  # The defaults may be models that nobody asked to pay for.
            raise _NotNeeded("cannot be tried without valid settings")
        role = getattr(self._settings.roles, role_name)
        if role.agent not in (None, BUILTIN):
            raise _NotNeeded(f"the agent {role.agent} plays it")
        call = LiveCall(role_name, open_role_model(role_name, self._settings))
        try:
            return call.run()
        finally:
            self.spent += call.usage

    def try_agents(self) -> str:
        """Install the agents that the roles name. None is given a task, since that would cost."""
        settings = self._settings
        installed = []
        for role_name, role in settings.roles:
            if not role.agent:
                continue
            agent = choose_agent(role.agent, settings, role)
            if agent:
                cli_agent = configure_cli_agent(agent, role.chosen_model)
                install_agent(self._require_runtime().backend, cli_agent, None, self._say)
                installed.append(f"{role.agent} as {role_name}")
        if installed:
            return ", ".join(installed)
        usable = [name for name in {**PRESETS, **settings.agents} if self._has_key(name)]
        raise _NotNeeded(f"no role names one; --agent can be {', '.join([BUILTIN, *usable])}")

    def _has_key(self, agent: str) -> bool:
        try:
            return choose_agent(agent, self._settings) is not None
        except MissingKey:
            return False

    def _require_runtime(self) -> EvaluationRuntime:
        if self._runtime is None:
            raise _NotNeeded("cannot be tried without a sandbox")
        return self._runtime
