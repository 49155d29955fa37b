"""The sandbox in which an agent program answers a question, and the calls that it sends out."""

import json
import shlex
from dataclasses import dataclass

from proofmill.harness.agents.inside.call_tool import LIMIT
from proofmill.harness.agents.program import Program
from proofmill.harness.models.protocol import ToolResult
from proofmill.harness.roles.consulting import Question
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.git_folder import make_git_folder
from proofmill.sandbox.exec.protocol import Sandbox

CALL_LIMIT = 2 * LIMIT  # Room for the name of the tool.


@dataclass(frozen=True)
class Request:
    tool: str
    written: str


class Desk:
    def __init__(self, sandbox: Sandbox, program: Program, question: Question) -> None:
        self.sandbox, self._program, self._role = sandbox, program, question.role
        layout = sandbox.layout
        # An agent obeys the hooks, settings and instructions in the folder where it starts.
        # Those in a change under review are the generator's, so the reviewer starts elsewhere.
        self.start = f"{layout.root}/desk" if question.role == "reviewer" else layout.work
        self.answer_file = f"{self.start}/proofmill-answer.json"
        self._calls = f"{layout.own}/calls"
        self._number = 1
        if question.files is not None:
            sandbox.load(question.files)
            if self.start == layout.work:
                make_git_folder(sandbox, "0")
        self._put_command()

    def _put_command(self) -> None:
        layout = self.sandbox.layout
        client, command = f"{layout.own}/call_tool.py", f"{layout.own}/bin/proofmill-tool"
        source = inside_source("proofmill.harness.agents.inside", "call_tool")
        words = shlex.join([layout.python, "-I", "-S", "-X", "utf8", client, self._calls])
        self.sandbox.write(client, source.encode())
        self.sandbox.write(command, f'#!/bin/sh\nexec {words} "$@"\n'.encode())
        script = 'chmod +x "$1" && mkdir "$2"'
        self.sandbox.run(["sh", "-c", script, "sh", command, self._calls], timeout=60)

    @property
    def command(self) -> str:
        """By its full path, since a login shell resets the PATH."""
        return shlex.quote(f"{self.sandbox.layout.own}/bin/proofmill-tool")

    def launch(self, prompt: str, answer: str) -> int:
        layout = self.sandbox.layout
        prompt_file = f"{layout.own}/prompt.md"
        self.sandbox.write(prompt_file, prompt.encode(errors="replace"))
        self.sandbox.write(self.answer_file, answer.encode(errors="replace"))
        ours = {
            "PROOFMILL_PROMPT": prompt_file,
            "PROOFMILL_ANSWER": self.answer_file,
            "PROOFMILL_FILES": layout.work,
            "PATH": f"{layout.own}/bin:{layout.system_path}",
        }
        argv = self._program.argv(f"cd {shlex.quote(self.start)} || exit\nexec </dev/null\n")
        variables = self._program.variables(layout, self._role) | ours
        return self.sandbox.start(argv, variables, merge_output=True)

    def next_request(self) -> Request | None:
        data = self.sandbox.read(f"{self._calls}/{self._number}.request", CALL_LIMIT)
        if data is None:
            return None
        tool, _, written = data.partition(b"\n")
        return Request(self._text(tool), self._text(written))

    def reply(self, result: ToolResult) -> None:
        stem, text = f"{self._calls}/{self._number}", result.text
        if result.png:
            self.sandbox.write(f"{stem}.png", result.png)
            text += f"\nThe picture is the file {stem}.png"
        reply = {"text": text.encode(errors="replace").decode(), "is_error": result.is_error}
        self.sandbox.write(f"{stem}.reply", json.dumps(reply).encode())
        self._number += 1

    def left_answer(self) -> str:
        return self._text(self.sandbox.read(self.answer_file, CALL_LIMIT) or b"")

    def _text(self, data: bytes) -> str:
        text = data.decode(json.detect_encoding(data), "replace")
        if (text := text.strip()).startswith("```") and text.endswith("```"):
            text = text.partition("\n")[2].removesuffix("```")
        return self._program.redacted(text).strip()
