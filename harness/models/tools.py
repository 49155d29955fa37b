"""A tool that a model can call, and what becomes of one call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from proofmill.harness.models.images import image_problem
from proofmill.harness.models.protocol import Json, ToolCall, ToolResult, ToolSpec

RESULT_LIMIT = 30_000  # Characters of one result that the model sees.
_PROBLEMS_SHOWN = 20
_NOT_WORTH_CUTTING = 80  # The note would take as much room.


class ToolError(Exception):
    """The call failed in a way that the model can correct. It is shown the text."""


class Finished(Exception):
    """Raised by a tool to end the conversation with a value."""

    def __init__(self, value: Any = None) -> None:
        super().__init__(value)
        self.value = value


@dataclass(frozen=True)
class ImageResult:
    """A result with a picture. The text must stand alone: the record keeps only that."""

    text: str
    png: bytes


@dataclass(frozen=True)
class Tool:
    """`run` gets an instance of `arguments`. `schema`, if given, is what the model is shown."""

    name: str
    description: str
    arguments: type[BaseModel]
    run: Callable[[Any], str | ImageResult]
    schema: Json | None = None

    def spec(self) -> ToolSpec:
        schema = self.arguments.model_json_schema() if self.schema is None else self.schema
        if "$ref" in schema:  # A recursive model. The service wants an object at the top.
            definitions = schema["$defs"]
            schema = {**definitions[schema["$ref"].rpartition("/")[2]], "$defs": definitions}
        return ToolSpec(self.name, self.description, schema)


def run_call(call: ToolCall, tools: Mapping[str, Tool]) -> ToolResult:
    try:
        if call.name not in tools:
            known = ", ".join(tools) or "none"
            raise ToolError(f"There is no tool named {call.name!r}. The tools are: {known}.")
        tool = tools[call.name]
        result = tool.run(_validate(call, tool))
    except ToolError as error:
        return ToolResult(call.id, clip_result(str(error)), is_error=True)
    if isinstance(result, str):
        return ToolResult(call.id, clip_result(result))
    if problem := image_problem(result.png):
        return ToolResult(
            call.id, f"{clip_result(result.text)}\n[The picture is left out: {problem}.]"
        )
    return ToolResult(call.id, clip_result(result.text), png=result.png)


def _validate(call: ToolCall, tool: Tool) -> BaseModel:
    try:
        return tool.arguments.model_validate(call.arguments)
    except ValidationError as error:
        problems = [
            f"- {'.'.join(map(str, problem['loc'])) or 'arguments'}: "
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors()
        ]
    if len(problems) > _PROBLEMS_SHOWN:
        problems[_PROBLEMS_SHOWN:] = [f"- and {len(problems) - _PROBLEMS_SHOWN} more"]
    raise ToolError("\n".join([f"{tool.name} was not run. Correct its arguments:", *problems]))


def clip_result(text: str, limit: int = RESULT_LIMIT) -> str:
    """Keep both ends: a command's output tends to open with the cause and close with the sum."""
    excess, half = len(text) - limit, limit // 2
    if excess <= _NOT_WORTH_CUTTING:
        return text
    note = f"[{excess:,} characters left out: a result is cut to {limit:,}]"
    return f"{text[:half]}\n{note}\n{text[-half:]}"
