"""Defines the tools that a model can call, and runs one call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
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
    """A tool's result with an image. The text must stand alone: the record keeps only that."""

    text: str
    png: bytes


@dataclass(frozen=True)
class Tool:
    """A function that a model can call. `run` gets an instance of `arguments`."""

    name: str
    description: str
    arguments: type[BaseModel]
    run: Callable[[Any], str | ImageResult] | None = None
    """None for a tool that is only described so far."""
    schema: Json | None = None
    """What the model is shown in place of the schema of `arguments`."""

    def bind(self, run: Callable[[Any], str | ImageResult]) -> "Tool":
        """Return this tool with the function that runs it."""
        return replace(self, run=run)

    def spec(self) -> ToolSpec:
        """Return the tool's description for the model."""
        schema = self.arguments.model_json_schema() if self.schema is None else self.schema
        if "$ref" in schema:  # A recursive model. The service wants an object at the top.
            definitions = schema["$defs"]
            schema = {**definitions[schema["$ref"].rpartition("/")[2]], "$defs": definitions}
        return ToolSpec(self.name, self.description, schema)


def inline_definitions(schema: Json) -> Json:
    """Return the schema without `$ref`. Where a definition contains itself, only its type stays."""
    definitions = schema.get("$defs", {})

    def inline(node: Any, enclosing: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [inline(part, enclosing) for part in node]
        if not isinstance(node, dict):
            return node
        inlined = {key: inline(value, enclosing) for key, value in node.items() if key != "$ref"}
        if "$ref" not in node:
            return inlined
        name = node["$ref"].rpartition("/")[2]
        if name in enclosing:
            return {"type": definitions[name].get("type", "object"), **inlined}
        return inline(definitions[name], (*enclosing, name)) | inlined

    return dict(inline({key: value for key, value in schema.items() if key != "$defs"}, ()))


def run_call(call: ToolCall, tools: Mapping[str, Tool]) -> ToolResult:
    """Run one tool call. A mistake of the model's becomes an error result for it to read."""
    try:
        arguments = validate_arguments(call, tools)
        run = tools[call.name].run
        assert run is not None
        result = run(arguments)
    except ToolError as error:
        return ToolResult(call.id, clip_result(str(error)), is_error=True)
    if isinstance(result, str):
        return ToolResult(call.id, clip_result(result))
    problem = image_problem(result.png)
    if problem:
        return ToolResult(
            call.id, f"{clip_result(result.text)}\n[The picture is left out: {problem}.]"
        )
    return ToolResult(call.id, clip_result(result.text), png=result.png)


def validate_arguments(call: ToolCall, tools: Mapping[str, Tool]) -> BaseModel:
    """Return a call's arguments. Raises `ToolError` if they, or the tool's name, are wrong."""
    if call.name not in tools:
        known = ", ".join(tools) or "none"
        raise ToolError(f"There is no tool named {call.name!r}. The tools are: {known}.")
    tool = tools[call.name]
    try:
        return tool.arguments.model_validate(call.arguments)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            field = ".".join(str(part) for part in problem["loc"]) or "arguments"
            problems.append(f"- {field}: {problem['msg'].removeprefix('Value error, ')}")
    if len(problems) > _PROBLEMS_SHOWN:
        problems[_PROBLEMS_SHOWN:] = [f"- and {len(problems) - _PROBLEMS_SHOWN} more"]
    raise ToolError("\n".join([f"{tool.name} was not run. Correct its arguments:", *problems]))


def clip_result(text: str, limit: int = RESULT_LIMIT) -> str:
    """Cut the middle out of a long text. Output tends to open with a cause and end with a total."""
    excess = len(text) - limit
    half = limit // 2
    if excess <= _NOT_WORTH_CUTTING:
        return text
    note = f"[{excess:,} characters left out: a result is cut to {limit:,}]"
    return f"{text[:half]}\n{note}\n{text[-half:]}"
