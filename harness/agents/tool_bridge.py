"""Lets a command-line agent call the host's tools from its sandbox, with `proofmill-tool`."""

import json
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from proofmill.harness.agents.agent_command import CliAgent
from proofmill.harness.agents.inside.call_tool import MAX_ARGUMENT_BYTES
from proofmill.harness.models.protocol import (
    Reply,
    TokenUsage,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserTurn,
)
from proofmill.harness.models.remote_model import parse_arguments
from proofmill.harness.models.tools import Tool, run_call
from proofmill.harness.roles.record_conversation import Transcript
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import Sandbox

CALLS_PER_TURN = 2  # A model can make several calls in one reply.
MAX_REQUEST_BYTES = 2 * MAX_ARGUMENT_BYTES  # Leaves room for the tool's name.


@dataclass(frozen=True)
class ToolRequest:
    """A tool call from the agent, before its arguments are parsed."""

    tool: str
    arguments: str


class ToolBridge:
    """Carries tool calls out of the agent's sandbox, and their results back in, as files."""

    def __init__(self, sandbox: Sandbox, agent: CliAgent) -> None:
        self.sandbox = sandbox
        self._agent = agent
        self.command_path = f"{sandbox.layout.own}/bin/proofmill-tool"
        self._calls_folder = f"{sandbox.layout.own}/calls"
        self._call_number = 1
        self._install_command()

    def _install_command(self) -> None:
        layout = self.sandbox.layout
        client = f"{layout.own}/call_tool.py"
        source = inside_source("proofmill.harness.agents.inside", "call_tool")
        self.sandbox.write(client, source.encode())
        command = shlex.join([layout.python, "-I", "-S", "-X", "utf8", client, self._calls_folder])
        self.sandbox.write(self.command_path, f'#!/bin/sh\nexec {command} "$@"\n'.encode())
        script = 'chmod +x "$1" && mkdir "$2"'
        argv = ["sh", "-c", script, "sh", self.command_path, self._calls_folder]
        self.sandbox.run(argv, timeout=60)

    @property
    def command(self) -> str:
        """The full path of `proofmill-tool`, since a login shell resets the PATH."""
        return shlex.quote(self.command_path)

    def next_request(self) -> ToolRequest | None:
        """Return the first call that has no reply yet, if there is one."""
        path = f"{self._calls_folder}/{self._call_number}.request"
        data = self.sandbox.read(path, MAX_REQUEST_BYTES)
        if data is None:
            return None
        tool, _, arguments = data.partition(b"\n")
        return ToolRequest(self._to_text(tool), self._to_text(arguments))

    def reply(self, result: ToolResult) -> None:
        """Answer the call that `next_request` returned."""
        stem = f"{self._calls_folder}/{self._call_number}"
        text = result.text
        if result.png:
            self.sandbox.write(f"{stem}.png", result.png)
            text += f"\nThe picture is the file {stem}.png"
        reply = {"text": text.encode(errors="replace").decode(), "is_error": result.is_error}
        self.sandbox.write(f"{stem}.reply", json.dumps(reply).encode())
        self._call_number += 1

    def _to_text(self, data: bytes) -> str:
        """Return the redacted text, without a Markdown fence around it."""
        # JSON begins in ASCII, so its first bytes tell UTF-16 and UTF-32 without a guess.
        encoding = json.detect_encoding(data)
        if not encoding.startswith("utf-8"):
            data = data.decode(encoding, "replace").encode()
        text = self._agent.decode_output(data).strip()
        if text.startswith("```") and text.endswith("```"):
            text = text.partition("\n")[2].removesuffix("```")
        return text.strip()


def describe_tools(tools: Iterable[Tool]) -> list[tuple[ToolSpec, str]]:
    """Return each tool's spec with its schema as JSON text, for an agent's prompt."""
    specs = [tool.spec() for tool in tools]
    return [(spec, json.dumps(spec.schema, ensure_ascii=False)) for spec in specs]


def run_request(
    request: ToolRequest, tools: Mapping[str, Tool], transcript: Transcript
) -> ToolResult:
    """Run one call on the host, and record it as if a model had made it."""
    arguments = parse_arguments(request.arguments or "{}")
    call = ToolCall("", request.tool[:200], arguments or {})
    transcript.received(Reply("", (call,), "tools", TokenUsage(), ()))
    if arguments is None:
        result = ToolResult("", _describe_bad_json(request.arguments), is_error=True)
    else:
        result = run_call(call, tools)
    transcript.sent(UserTurn(results=(result,)))
    return result


def _describe_bad_json(text: str) -> str:
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return f"The arguments are not valid JSON: {error}"
    return "The arguments must be one JSON object, with finite numbers and valid Unicode."
