"""The agent programs that proofmill knows. Each is an entry here and a script in scripts/."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources

from proofmill.harness.models.endpoint import ANTHROPIC, LLAMA_CPP, OLLAMA, OPENAI, VLLM, Provider


@dataclass(frozen=True)
class Dialect:
    """How a program is told to use one kind of server."""

    prefix: str
    url_variable: str
    key_variable: str | None = None
    """None if the program knows the same variables as proofmill."""


@dataclass(frozen=True)
class Preset:
    dialects: Mapping[Provider, Dialect]
    """The first is the one to use where the model's name does not tell."""
    warm_up: str
    """Runs once, at installation, and shows that the program starts."""
    pip: tuple[str, ...] = ()
    npm: tuple[str, ...] = ()
    python: str = ">=3.10"
    model: str | None = None
    """For a program that has no default of its own."""
    logins: tuple[str, ...] = ()
    """Variables that serve in place of the first server's key."""
    login_advice: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    droppings: tuple[str, ...] = ()
    failure: str | None = None
    """What it prints on a failure after which it still exits with 0."""
    runs_commands: bool = True


_LITELLM = {
    ANTHROPIC: Dialect("anthropic/", "ANTHROPIC_API_BASE", "ANTHROPIC_API_KEY"),
    **dict.fromkeys(
        (OPENAI, OLLAMA, VLLM, LLAMA_CPP), Dialect("openai/", "OPENAI_API_BASE", "OPENAI_API_KEY")
    ),
}
_OFFLINE_LITELLM = dict.fromkeys(
    ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"), "True"
)

PRESETS: dict[str, Preset] = {
    "claude": Preset(
        npm=("@anthropic-ai/claude-code@2.1.358",),
        warm_up="node lib/node_modules/@anthropic-ai/claude-code/install.cjs && claude --version",
        dialects={ANTHROPIC: Dialect("", "ANTHROPIC_BASE_URL")},
        logins=("CLAUDE_CODE_OAUTH_TOKEN",),
        login_advice="With a subscription, `claude setup-token` prints a token.",
        variables={
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "BASH_DEFAULT_TIMEOUT_MS": "600000",
        },
        droppings=(".claude/settings.local.json",),
    ),
    "codex": Preset(
        npm=("@openai/codex@0.177.3",),
        warm_up="codex --version",
        dialects={OPENAI: Dialect("", "OPENAI_BASE_URL", "CODEX_API_KEY")},
        logins=("CODEX_ACCESS_TOKEN", "CODEX_API_KEY"),
    ),
    "aider": Preset(
        pip=("aider-chat==0.86.2",),
        python=">=3.10,<3.13",
        warm_up="tools/aider-chat/bin/python -c 'import aider.main, litellm, networkx'",
        dialects=_LITELLM,
        model="claude-sonnet-5-5",
        variables=_OFFLINE_LITELLM,
        droppings=(".aider.tags.cache.*/", ".aider.*history*"),
        failure=r"(?m)^litellm\.\w+Error",
        runs_commands=False,
    ),
    "mini-swe-agent": Preset(
        pip=("mini-swe-agent==2.4.6",),
        warm_up="tools/mini-swe-agent/bin/python -c 'import minisweagent.run.mini, litellm'",
        dialects=_LITELLM,
        model="claude-sonnet-5-5",
        variables={
            **_OFFLINE_LITELLM,
            "MSWEA_CONFIGURED": "true",
            "MSWEA_SILENT_STARTUP": "1",
            "MSWEA_COST_TRACKING": "ignore_errors",
            "TYPER_STANDARD_TRACEBACK": "1",
        },
    ),
}


def script_of(name: str) -> str:
    return resources.files(__package__).joinpath(f"scripts/{name}.sh").read_text("utf-8")
