"""From an agent's name to its settings."""

from proofmill.harness.agents.presets import PRESETS
from proofmill.harness.agents.program import program_for
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import AgentSettings, Settings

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
    program_for(agent, wanted.chosen_model)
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
