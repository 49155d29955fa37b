"""The `proofmill` program: it lists the commands, and gives each of them `--verbose`.

A command's module imports the rest of proofmill inside its function, so that --help is quick.
"""

import functools
import inspect
import json
import sys
import traceback
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from proofmill.harness.cli import (
    amend,
    audit,
    bench,
    check,
    clean,
    demo,
    doctor,
    hook,
    init,
    list_runs,
    mcp,
    mine,
    note,
    pr,
    report,
    run,
    spec,
    unlock,
    watch,
)
from proofmill.harness.cli.options import Json, Verbose, enable_logging
from proofmill.harness.cli.standard_streams import output_error, protect_streams

_ERROR_EXIT_CODE = 4  # `ExitCode` is slow to import.

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"proofmill {version('proofmill')}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A spec goes in, a checked branch comes out.

    Exit codes: 0 passed, 1 failed, 2 bad input, 3 unresolved, 4 error, 130 interrupted.
    """


def schema(
    kind: Annotated[Literal["plan", "settings"], Argument(help="What it describes.")] = "plan",
    as_json: Json = False,
) -> None:
    """Print the JSON Schema of a plan or of the settings, for editors."""
    from proofmill.tasks.json_schema import plan_schema, settings_schema

    document = plan_schema() if kind == "plan" else settings_schema()
    typer.echo(json.dumps(document, indent=1))


def _with_verbose(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command with one more option, --verbose. Typer reads options off the signature."""

    @functools.wraps(command)
    def wrapper(*, verbose: bool, **arguments: Any) -> None:
        enable_logging(verbose)
        command(**arguments)

    signature = inspect.signature(command)
    option = inspect.Parameter(
        "verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Verbose
    )
    parameters = [*signature.parameters.values(), option]
    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return wrapper


_COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    check.check,
    run.run,
    amend.amend,
    run.resume,
    list_runs.runs,
    watch.watch,
    note.note,
    mcp.mcp,
    unlock.unlock,
    spec.spec,
    run.plan,
    init.init,
    doctor.doctor,
    report.report,
    audit.audit,
    clean.clean,
    bench.bench,
    mine.mine,
    schema,
    pr.pr,
    pr.comment,
]
for _command in _COMMANDS:
    app.command()(_with_verbose(_command))
app.add_typer(hook.hook_app, name="hook")


@functools.cache
def parser() -> Callable[[], object]:
    """Return what parses the arguments and runs their command."""
    return typer.main.get_command(app)


def main() -> None:
    """Run the command line. Only the outcome `failed` gives exit code 1."""
    protect_streams()
    if hook.run_if_plain(sys.argv[1:]):
        return
    try:
        _run_command()
    except SystemExit as ending:
        lost_to = output_error()
        if lost_to is None:
            raise
        typer.echo(f"proofmill: standard output was lost: {lost_to.strerror}.", err=True)
        sys.exit(ending.code or _ERROR_EXIT_CODE)


def _run_command() -> None:
    as_json = "--json" in sys.argv
    try:
        parser()()
    except SystemExit as ending:
        # After a usage error the parser has shown its message, but --json promises a document.
        format_message = getattr(ending.__context__, "format_message", None)
        if format_message and as_json:
            from proofmill.harness.cli import exits

            exits.print_document(exits.usage_error_document(format_message()))
        raise
    except Exception as error:
        try:
            from proofmill.harness.cli import exits
        except Exception:  # The installation is broken.
            traceback.print_exc()
            sys.exit(_ERROR_EXIT_CODE)
        exits.finish_with(error, as_json)
