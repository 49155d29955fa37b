"""An agent as it is to be started: its command, and the only variables that it is given."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from proofmill.harness.agents.presets import PRESETS, Preset, script_of
from proofmill.harness.models.endpoint import MissingKey, Provider, find_endpoint
from proofmill.harness.models.providers import provider_of
from proofmill.sandbox.exec.protocol import CommandResult, Layout
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import AgentSettings, Settings

AGENT_SECONDS = 3600
_SHORTEST_SECRET = 8
_SHORTEST_KEY = 16
_KEY_NAME = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)
# What could reconfigure a preset, or reroute its requests.
_STEERING = re.compile(
    r"(AIDER|ANTHROPIC|CLAUDE|CODEX|LD|LITELLM|MSWEA|OPENAI|SSL)_.*|.*_(PROXY|CA_BUNDLE)|(BASH_)?ENV"
    r"|NODE_(OPTIONS|PATH|TLS_.*|EXTRA_.*)|PYTHON(PATH|HOME|STARTUP)",
    re.IGNORECASE,
)


def agent_home(layout: Layout) -> str:
    return f"{layout.env}/agent"


def with_agent_on_path(command: str) -> str:
    return f'PATH="$PROOFMILL_AGENT_HOME/bin:$PROOFMILL_AGENT_HOME/../node/bin:$PATH"\n{command}'


@dataclass(frozen=True)
class CliAgent:
    agent: AgentSettings
    command: str
    passed: dict[str, str] = field(repr=False)
    """What comes from the caller's variables, and may be secret."""
    model: str | None = None
    preset: Preset | None = None

    @property
    def name(self) -> str:
        return self.agent.preset or "the agent program"

    @property
    def keys(self) -> dict[str, str]:
        named = {name: value for name, value in self.passed.items() if _KEY_NAME.search(name)}
        return {name: value for name, value in named.items() if len(value) >= _SHORTEST_KEY}

    def argv(self, before: str = "") -> list[str]:
        return ["sh", "-c", before + with_agent_on_path(self.command), "sh", *self.agent.args]

    def variables(self, layout: Layout, role: str) -> dict[str, str]:
        ours = {"PROOFMILL_ROLE": role, "PROOFMILL_AGENT_HOME": agent_home(layout)}
        ours |= {"PROOFMILL_MODEL": self.model} if self.model else {}
        return {**(self.preset.variables if self.preset else {}), **self.passed, **ours}

    def safe_project_variables(self, project: Mapping[str, str]) -> dict[str, str]:
        """The project's `env`, less what could send a preset's key elsewhere."""
        return {k: v for k, v in project.items() if not (self.preset and _STEERING.fullmatch(k))}

    def redacted(self, text: str) -> str:
        for name, value in sorted(self.passed.items(), key=lambda pair: -len(pair[1])):
            text = text.replace(value, f"${name}") if len(value) >= _SHORTEST_SECRET else text
        return text

    def failure(self, done: CommandResult) -> str | None:
        """Completes a sentence such as "The agent ...". None if it ended well."""
        if not done.ok:
            return done.ending
        sign = self.preset and self.preset.failure
        return "could not use its model" if sign and re.search(sign, done.stdout) else None


def configure_cli_agent(agent: AgentSettings, role_model: str | None) -> CliAgent:
    if missing := [name for name in agent.env if name not in os.environ]:
        raise MissingKey(
            f"The agent is to be given {missing[0]}, which is not set. Export it first."
        )
    passed = {name: os.environ[name] for name in agent.env}
    if agent.preset is None:
        return CliAgent(agent, agent.command, passed, agent.model or role_model)
    preset = PRESETS[agent.preset]
    # --model names one for every role, and so may be meant for the others alone.
    if role_model and provider_of(role_model)[0] not in (None, *preset.dialects):
        role_model = None
    model = agent.model or role_model or preset.model
    server, served_as = provider_of(model or "")
    if server and server in preset.dialects:
        model = preset.dialects[server].prefix + served_as
        passed = _access(agent.preset, server) | passed
    elif not agent.env:  # A name of the program's own. With `env`, the user has seen to it.
        passed = _access(agent.preset, next(iter(preset.dialects)))
    elif server is None and not preset.model:
        passed = _access(agent.preset, next(iter(preset.dialects)), needed=False) | passed
    # The project's `env` may set these for its tests, and must not send a key elsewhere.
    others = " ".join(sorted(_access_names(preset) - passed.keys()))
    return CliAgent(agent, f"unset {others}\n{script_of(agent.preset)}", passed, model, preset)


def _access(name: str, server: Provider, *, needed: bool = True) -> dict[str, str]:
    """The key and the address of one server, under the names that the program reads."""
    preset = PRESETS[name]
    dialect = preset.dialects[server]
    is_usual = server.needs_key and server.address() == server.url
    address = {} if is_usual else {dialect.url_variable: server.address()}
    for login in preset.logins:
        if value := os.environ.get(login, "").strip():
            return {login: value, **address}
    if server.needs_key and not server.key()[1]:
        if not needed:
            return address
        names = " or ".join([*preset.logins, server.key_variables[0]])
        other = "To use another service, pass --model." if len(preset.dialects) > 1 else ""
        advice = preset.login_advice or other
        raise MissingKey(f"No key for the agent {name}. Set {names}. {advice}".strip())
    endpoint = find_endpoint(server, None, None)
    return {dialect.key_variable or endpoint.key_variable: endpoint.key, **address}


def _access_names(preset: Preset) -> set[str]:
    names: set[str | None] = set(preset.logins)
    for server, dialect in preset.dialects.items():
        names |= {server.url_variable, dialect.url_variable, dialect.key_variable}
        names |= set(server.key_variables)
    return {name for name in names if name}


# From an agent's name to its settings.

BUILTIN = "builtin"
DEFAULT = "default"
"""Whoever `[roles]` names as the generator, or else the built-in one."""


def choose_agent(
    choice: str | AgentSettings, settings: Settings, role: str = "generator"
) -> AgentSettings | None:
    """None for the built-in one. Raises if the agent lacks a variable that it needs."""
    wanted = getattr(settings.roles, role)
    if choice == DEFAULT:
        choice = wanted.agent or BUILTIN
    if choice == BUILTIN:
        return None
    agent = choice if isinstance(choice, AgentSettings) else _named(choice, settings)
    configure_cli_agent(agent, wanted.chosen_model)
    return agent


def _named(name: str, settings: Settings) -> AgentSettings:
    if name not in settings.agents and name not in PRESETS:
        names = ", ".join(dict.fromkeys([BUILTIN, *PRESETS, *settings.agents]))
        raise InputError(
            f"There is no agent named {name!r}. Use one of {names}; "
            "add a table [agents.NAME] to the settings; or pass --agent-command."
        )
    agent = settings.agents.get(name, AgentSettings())
    if agent.command.strip() and agent.preset:
        raise InputError(f"[agents.{name}] has both `command` and `preset`. Remove one.")
    if agent.command.strip():
        return agent
    if (preset := agent.preset or name) not in PRESETS:
        raise InputError(
            f"[agents.{name}] needs a `command`, or a `preset` that is one of {', '.join(PRESETS)}."
        )
    usual = {field: True for field in ("network", "any_role") if not agent.is_set(field)}
    return agent.model_copy(update={"preset": preset, **usual})
