"""Resolves an agent's name to the command that starts it and the only variables that it gets."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from proofmill.harness.agents.presets import PRESETS, Preset, preset_script
from proofmill.harness.models.endpoint import MissingKey, Provider, find_endpoint
from proofmill.harness.models.providers import provider_of
from proofmill.sandbox.exec.protocol import CommandResult, Layout
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import AgentSettings, RoleSettings, Settings
from proofmill.tasks.text_files import decode_lossy

logger = logging.getLogger(__name__)

BUILTIN = "builtin"
DEFAULT = "default"
"""The agent that `[roles]` names as the generator, or else the built-in one."""
AGENT_TIMEOUT = 3600

_MIN_SECRET_LENGTH = 8
_MIN_KEY_LENGTH = 16
_KEY_NAME = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)
# Variables that could reconfigure a preset, or reroute its requests.
_UNSAFE_VARIABLE = re.compile(
    r"(AIDER|ANTHROPIC|CLAUDE|CODEX|LD|LITELLM|MSWEA|OPENAI|SSL)_.*|.*_(PROXY|CA_BUNDLE)|(BASH_)?ENV"
    r"|NODE_(OPTIONS|PATH|TLS_.*|EXTRA_.*)|PYTHON(PATH|HOME|STARTUP)",
    re.IGNORECASE,
)


def agent_home(layout: Layout) -> str:
    """Return the folder, inside a sandbox, in which the agent is installed."""
    return f"{layout.env}/agent"


def with_agent_on_path(command: str) -> str:
    """Return a shell script that runs `command` with the installed agent on the PATH."""
    return f'PATH="$PROOFMILL_AGENT_HOME/bin:$PROOFMILL_AGENT_HOME/../node/bin:$PATH"\n{command}'


@dataclass(frozen=True)
class CliAgent:
    """A command-line agent, ready to start."""

    settings: AgentSettings
    command: str
    forwarded: dict[str, str] = field(repr=False)
    """Variables taken from the caller's environment. They may be secret."""
    model: str | None = None
    preset: Preset | None = None

    @property
    def name(self) -> str:
        return self.settings.preset or "the agent program"

    @property
    def keys(self) -> dict[str, str]:
        """The forwarded variables that look like credentials."""
        return {
            name: value
            for name, value in self.forwarded.items()
            if _KEY_NAME.search(name) and len(value) >= _MIN_KEY_LENGTH
        }

    def argv(self, preamble: str = "") -> list[str]:
        """Return the command line that runs the shell code `preamble`, and then the agent."""
        script = preamble + with_agent_on_path(self.command)
        return ["sh", "-c", script, "sh", *self.settings.args]

    def variables(self, layout: Layout, role: str) -> dict[str, str]:
        """Return the variables that the agent gets in this role."""
        variables: dict[str, str] = {}
        if self.preset:
            variables.update(self.preset.variables)
        variables.update(self.forwarded)
        variables["PROOFMILL_ROLE"] = role
        variables["PROOFMILL_AGENT_HOME"] = agent_home(layout)
        if self.model:
            variables["PROOFMILL_MODEL"] = self.model
        return variables

    def safe_project_variables(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Return the project's `env` without what could send a preset's key elsewhere."""
        if self.preset is None:
            return dict(variables)
        return {
            name: value for name, value in variables.items() if not _UNSAFE_VARIABLE.fullmatch(name)
        }

    def redact(self, text: str) -> str:
        """Return the text with the value of each forwarded variable replaced by `$NAME`."""
        longest_first = sorted(self.forwarded.items(), key=lambda pair: -len(pair[1]))
        for name, value in longest_first:
            if len(value) >= _MIN_SECRET_LENGTH:
                text = text.replace(value, f"${name}")
        return text

    def decode_output(self, data: bytes) -> str:
        """Return the redacted text of a file that the agent wrote."""
        return self.redact(decode_lossy(data))

    def describe_failure(self, result: CommandResult) -> str | None:
        """Return how the agent failed, as the end of "The agent ...", or None if it did not."""
        if not result.ok:
            return result.ending
        if self.preset is None or self.preset.failure_pattern is None:
            return None
        if re.search(self.preset.failure_pattern, result.stdout):
            return "could not use its model"
        return None


def choose_agent(
    choice: str | AgentSettings, settings: Settings, role: RoleSettings | None = None
) -> AgentSettings | None:
    """Return the chosen agent's settings, or None for the built-in agent.

    `role` defaults to the generator. Raises `MissingKey` if a variable that the agent needs is
    not set.
    """
    if role is None:
        role = settings.roles.generator
    if choice == DEFAULT:
        choice = role.agent or BUILTIN
    if choice == BUILTIN:
        return None
    if isinstance(choice, str):
        choice = _find_named_agent(choice, settings)
    configure_cli_agent(choice, role.chosen_model)
    return choice


def _find_named_agent(name: str, settings: Settings) -> AgentSettings:
    """Return the settings in `[agents.NAME]`, completed with a preset's defaults."""
    if name not in settings.agents and name not in PRESETS:
        names = ", ".join(dict.fromkeys([BUILTIN, *PRESETS, *settings.agents]))
        raise InputError(
            f"There is no agent named {name!r}. Use one of {names}; "
            "add a table [agents.NAME] to the settings; or pass --agent-command."
        )
    agent = settings.agents.get(name, AgentSettings())
    if agent.command.strip():
        if agent.preset:
            raise InputError(f"[agents.{name}] has both `command` and `preset`. Remove one.")
        return agent
    preset = agent.preset or name
    if preset not in PRESETS:
        raise InputError(
            f"[agents.{name}] needs a `command`, or a `preset` that is one of {', '.join(PRESETS)}."
        )
    defaults: dict[str, object] = {"preset": preset}
    for option in ("network", "any_role"):
        if not agent.is_set(option):
            defaults[option] = True
    return agent.model_copy(update=defaults)


def configure_cli_agent(settings: AgentSettings, role_model: str | None) -> CliAgent:
    """Return the agent with its model chosen and its variables read from the environment."""
    forwarded = {}
    for name in settings.env:
        if name not in os.environ:
            raise MissingKey(f"The agent is to be given {name}, which is not set. Export it first.")
        forwarded[name] = os.environ[name]
    if settings.preset is None:
        return CliAgent(settings, settings.command, forwarded, settings.model or role_model)
    return _configure_preset(settings.preset, settings, role_model, forwarded)


def _configure_preset(
    name: str, settings: AgentSettings, role_model: str | None, forwarded: dict[str, str]
) -> CliAgent:
    preset = PRESETS[name]
    if role_model:
        role_provider, _ = provider_of(role_model)
        # --model applies to every role, so it may be meant only for the others.
        if role_provider is not None and role_provider not in preset.providers:
            role_model = None
    model = settings.model or role_model or preset.default_model
    provider, served_as = provider_of(model or "")

    credentials = {}
    if provider is not None and provider in preset.providers:
        model = preset.providers[provider].model_prefix + served_as
        credentials = _credentials(name, provider)
    elif not settings.env:
        # Only the agent knows this model's name, so assume its default provider.
        credentials = _credentials(name, preset.default_provider)
    elif provider is None and not preset.default_model:
        # The user's `env` may hold other credentials.
        credentials = _credentials(name, preset.default_provider, required=False)
    forwarded = credentials | forwarded
    logger.debug("Agent %s uses the model %s and is given %s", name, model, sorted(forwarded))

    # The project's `env` may set these for its tests, and must not send a key elsewhere.
    unused = " ".join(sorted(_credential_names(preset) - forwarded.keys()))
    return CliAgent(settings, f"unset {unused}\n{preset_script(name)}", forwarded, model, preset)


def _credentials(name: str, provider: Provider, *, required: bool = True) -> dict[str, str]:
    """Return one provider's key and address, under the names that the preset's agent reads."""
    preset = PRESETS[name]
    config = preset.providers[provider]
    address = {}
    is_official = provider.needs_key and provider.address() == provider.url
    if not is_official:
        address[config.url_variable] = provider.address()

    for variable in preset.login_variables:
        login = os.environ.get(variable, "").strip()
        if login:
            return {variable: login, **address}

    _, key = provider.key()
    if provider.needs_key and not key:
        if required:
            raise MissingKey(_missing_key_message(name, provider))
        return address
    endpoint = find_endpoint(provider, None, None)
    return {config.key_variable or endpoint.key_variable: endpoint.key, **address}


def _missing_key_message(name: str, provider: Provider) -> str:
    preset = PRESETS[name]
    variables = " or ".join([*preset.login_variables, provider.key_variables[0]])
    message = f"No key for the agent {name}. Set {variables}."
    if preset.login_advice:
        return f"{message} {preset.login_advice}"
    if len(preset.providers) > 1:
        return f"{message} To use another service, pass --model."
    return message


def _credential_names(preset: Preset) -> set[str]:
    """Return every variable from which the preset's agent could take a key or an address."""
    names = set(preset.login_variables)
    for provider, config in preset.providers.items():
        names.update(provider.key_variables, [provider.url_variable, config.url_variable])
        if config.key_variable:
            names.add(config.key_variable)
    return names
