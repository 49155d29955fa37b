"""Says how a project is installed and tested, and where each choice came from."""

from proofmill.evaluators.runners.python_runners import command_in_use
from proofmill.evaluators.verdict import Choice, ChosenEnvironment
from proofmill.sandbox.env.discovery.model import Sourced
from proofmill.sandbox.env.discovery.recognise_test_calls import render_test_command
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings


def describe_environment(
    tree: Tree, environment: Environment, settings: Settings
) -> ChosenEnvironment | None:
    """Return the choices that the result, `doctor` and `init` show, or None without Python."""
    if "pyproject.toml" not in tree and not any(path.endswith(".py") for path in tree):
        return None
    choices = environment.choices
    command = command_in_use(tree, environment, settings)
    exclude_newer = None
    if choices.exclude_newer:
        exclude_newer = _text(choices.exclude_newer)
    build = None
    steps = environment.statements.steps
    if steps and settings.build is None:
        build = Choice(value=" && ".join(steps.value), source=steps.source)
    return ChosenEnvironment(
        python=_text(choices.python),
        extras=_names(choices.extras),
        groups=_names(choices.groups),
        requirements=_names(choices.requirements),
        test_command=Choice(value=render_test_command(command), source=command.source),
        exclude_newer=exclude_newer,
        build=build,
    )


def _text(choice: Sourced[str]) -> Choice:
    return Choice(value=choice.value, source=choice.source)


def _names(choice: Sourced[tuple[str, ...]]) -> Choice:
    return Choice(value=list(choice.value), source=choice.source)
