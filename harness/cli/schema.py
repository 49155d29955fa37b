"""`proofmill schema`: the JSON Schema of a plan or of the settings, for editors."""

import json
from typing import Annotated, Literal

from typer import Argument, echo

from proofmill.harness.cli.options import Json


def schema(
    kind: Annotated[Literal["plan", "settings"], Argument(help="What it describes.")] = "plan",
    as_json: Json = False,
) -> None:
    """Print the JSON Schema of a plan or of the settings, for editors."""
    from proofmill.tasks.json_schema import plan_schema, settings_schema

    echo(json.dumps(plan_schema() if kind == "plan" else settings_schema(), indent=1))
