"""`proofmill init`: write what was detected of a project into its settings file."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import tomlkit

from proofmill.evaluators.checks.environment import require_environment
from proofmill.evaluators.describe_environment import describe_environment
from proofmill.evaluators.runtime import open_runtime
from proofmill.evaluators.verdict import Choice, ChosenEnvironment
from proofmill.harness.config import Options, SettingsLayers
from proofmill.harness.escape_and_fit_text import escape_unprintable
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.env.discovery.model import FROM_DEFAULT
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.errors import InputError

_FILE = "proofmill.toml"


def write_settings(
    options: Options, say: Callable[[str], None]
) -> tuple[Path, ChosenEnvironment | None]:
    """Install the project, and write the choices that this took. Return the file and those."""
    with open_repository(options.repo) as repository:
        path = repository.project / _FILE
        if path.exists() or path.is_symlink():
            raise _exists_already(path)
        tree = repository.tree(repository.snapshot())
        layers = SettingsLayers.read(options, Tree(), tree)
        if layers.working_tree is not None:
            raise InputError(
                f"pyproject.toml has [tool.proofmill], which a {_FILE} would replace. "
                "Run `proofmill doctor` to see what is detected, and edit that table."
            )
        settings = layers.settings()
        head = repository.commit("HEAD")
        with (
            closing(open_backend(settings.sandbox, say)) as backend,
            closing(
                open_runtime(backend, settings, repository.tagged_version(head), say)
            ) as runtime,
        ):
            runtime.set_base(tree, repository.commit_date(head))
            chosen = describe_environment(tree, require_environment(runtime, tree), settings)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(render_settings(chosen))
    except FileExistsError:
        raise _exists_already(path) from None
    return path, chosen


def _exists_already(path: Path) -> InputError:
    return InputError(
        f"{path} exists, and was left as it is. Run `proofmill doctor` to see what is detected."
    )


def render_settings(chosen: ChosenEnvironment | None) -> str:
    """Return a settings file that repeats these choices, each with its source."""
    if chosen is None:
        return "# Written by `proofmill init`, which found no Python.\nversion = 1\n"
    lines = [
        "# Written by `proofmill init`. Remove a line to have that value detected each time.",
        "version = 1",
    ]
    choices = chosen.listed()
    build = choices.pop("build", None)
    if build:
        # Left unset, since no verdict is given while a `build` that is set fails.
        setting = tomlkit.dumps({"build": build.value}).strip()
        lines.append(f"# {setting}  # from {_source_of(build)}")
    lines += ["", "[environment]"]
    for name, choice in choices.items():
        setting = tomlkit.dumps({name: choice.value}).strip()
        if choice.source == FROM_DEFAULT:
            # Left unset, so that it gives way once the project does state one.
            lines.append(f"# {setting}  # the default: the project states none")
        else:
            lines.append(f"{setting}  # from {_source_of(choice)}")
    return "\n".join(lines) + "\n"


def _source_of(choice: Choice) -> str:
    return escape_unprintable(" ".join(choice.source.split()))
