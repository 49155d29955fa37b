"""Turns the caller's flags and settings into entrants, and tries each before anything is spent."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from proofmill.harness.agents.cli_agent import choose_agent, configure_cli_agent
from proofmill.harness.bench.strategies import plan_for
from proofmill.harness.bench.trial import digest
from proofmill.harness.bench.trial_runner import agent_of
from proofmill.harness.bench.variants import NO_MODELS, NOP, ORACLE, Variant, strategy_named
from proofmill.harness.config import Layer, Options, SettingsLayers
from proofmill.harness.run.assign_roles import assign_roles
from proofmill.harness.run.spec import RunSpec
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.benchmark.model import BenchTask
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings import layers
from proofmill.tasks.settings.model import AgentSettings, Settings
from proofmill.tasks.spec.model import Spec

# What makes one entrant's trials comparable with its others. They may not change on a resume.
_TERMS = {"max_iterations", "max_usd", "max_minutes", "max_turns", "max_revisions", "roles"}
_FROM_OWN_PROJECT = {*_TERMS, "agents", "sandbox"}


@dataclass(frozen=True)
class VariantChoices:
    agents: Sequence[str] = ()
    programs: Sequence[AgentSettings] = ()
    answers: Sequence[Path] = ()
    models: Sequence[str] = ()
    strategies: Sequence[str] = ()

    @property
    def names_anyone(self) -> bool:
        return bool(self.agents or self.programs or self.answers)


def callers_settings(request: Options) -> Settings:
    """Of the project that the caller stands in, only what concerns agents and money counts."""

    def read(name: str) -> bytes | None:
        return (request.repo / name).read_bytes() if (request.repo / name).is_file() else None

    own = layers.layer_from_project(read, str(request.repo.resolve())) or {}
    own = {key: value for key, value in own.items() if key in _FROM_OWN_PROJECT}
    if own.get("sandbox") == "none":  # That is only ever asked for by the caller.
        del own["sandbox"]
    return layers.merge(*SettingsLayers.read(request, Tree()).callers, own)


def shared_flags(settings: Settings) -> Layer:
    left_out = {*_TERMS, "on_finish", "review"}
    return settings.model_dump(mode="json", exclude_unset=True, exclude=left_out)


def conditions_of(settings: Settings) -> Layer:
    return {k: v for k, v in shared_flags(settings).items() if k not in ("sandbox", "agents")}


def flags_for(entrant: Variant, settings: Settings) -> Layer:
    models = {"review": True} if strategy_named(entrant.strategy).reviewed else NO_MODELS
    return shared_flags(settings) | entrant.terms | models


def line_up(
    choices: VariantChoices, settings: Settings, tasks: Sequence[BenchTask]
) -> list[Variant]:
    # With no plan there is nothing for a judge to go by.
    default = "loop" if any(task.plan for task in tasks) else "single"
    agents: dict[str, str | AgentSettings] = {name: name for name in choices.agents}
    for number, program in enumerate(choices.programs, 1):
        agents["command" if number == 1 else f"command-{number}"] = program
    models: list[str | None] = [*dict.fromkeys(choices.models)] or [None]
    entrants = [
        _entrant(name, agent, model, strategy, settings)
        for name, agent in agents.items()
        for model in ([None] if agent in (ORACLE, NOP) else models)
        for strategy in dict.fromkeys(choices.strategies or [default])
    ]
    entrants += [_from_file(path) for path in choices.answers]
    keys = [entrant.key.lower() for entrant in entrants]
    for entrant in entrants:
        if keys.count(entrant.key.lower()) > 1:
            raise InputError(f"Two entrants would be named like {entrant.agent!r}. Rename one.")
    return entrants


def _entrant(
    name: str, agent: str | AgentSettings, model: str | None, strategy: str, settings: Settings
) -> Variant:
    strategy_named(strategy)
    terms = settings.model_dump(mode="json", exclude_unset=True, include=_TERMS)
    if model:
        terms["roles"] = terms.get("roles", {}) | {"generator": {"model": model}}
    entrant = Variant(
        agent=name, strategy=strategy, model=model, version=version("proofmill"), terms=terms
    )
    merged = layers.merge(shared_flags(settings) | terms)
    if agent in (ORACLE, NOP) or (chosen := choose_agent(agent, merged)) is None:
        return entrant
    program = configure_cli_agent(chosen, merged.roles.generator.chosen_model)
    preset = [*program.preset.pip, *program.preset.npm] if program.preset else []
    packages = [*chosen.pip, *chosen.npm] or preset
    made_of = " ".join([*packages, digest(chosen.model_dump_json(exclude_defaults=True))])
    known = {"program": chosen, "program_model": program.model, "version": made_of}
    return entrant.model_copy(update=known)


def _from_file(path: Path) -> Variant:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file of answers. Check the path.")
    name, content = path.name.partition(".json")[0], digest(path.read_bytes())
    return Variant(agent=name, strategy="single", answers=str(path.resolve()), version=content)


def check_cast(entrant: Variant, settings: Settings, task: BenchTask) -> None:
    strategy = strategy_named(entrant.strategy)
    source = Spec(task.title, task.spec) if strategy.planned else plan_for(task, strategy)
    merged = layers.merge(flags_for(entrant, settings))
    assign_roles("run", RunSpec(source, agent_of(entrant)), merged)
