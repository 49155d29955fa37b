"""The generator's tools for files and commands. All of them act inside its sandbox."""

from pydantic import BaseModel, Field

from proofmill.harness.budget import Budget
from proofmill.harness.models.tools import Tool, ToolError
from proofmill.harness.roles.reading import View, page
from proofmill.harness.roles.workshop import Workshop
from proofmill.sandbox.exec.collect_changes import FILE_LIMIT

_OUTPUT_LIMIT = 20_000
_SHELL = (
    "Run a bash command at the project's root, and get its output and exit status. Each call is a "
    "new shell, and whatever it starts ends with it: start a server and try it in the same call."
)


class Shell(BaseModel):
    command: str
    seconds: float = Field(120, gt=0, le=1800, description="When to stop the command.")


class Write(BaseModel):
    path: str = Field(description="Relative to the project's root.")
    content: str


class Edit(BaseModel):
    path: str = Field(description="Relative to the project's root.")
    old: str = Field(min_length=1, description="Text that occurs exactly once in the file.")
    new: str


class Editor:
    def __init__(self, workshop: Workshop, budget: Budget) -> None:
        self._workshop = workshop
        self._budget = budget

    def tools(self) -> list[Tool]:
        return [
            Tool("shell", _SHELL, Shell, self.shell),
            Tool("view", "Show a file, with line numbers.", View, self._view),
            Tool("edit", "Replace one piece of text in a file.", Edit, self._edit),
            Tool("write", "Create a file with its folders, or replace it.", Write, self._write),
        ]

    def shell(self, shell: Shell) -> str:
        sandbox = self._workshop.sandbox
        script = f"{sandbox.layout.own}/command.sh"
        sandbox.write(script, shell.command.encode(errors="replace"))
        seconds = max(1, min(shell.seconds, self._budget.seconds_left))
        done = sandbox.run(
            ["bash", script], timeout=seconds, merge_output=True, output_limit=_OUTPUT_LIMIT
        )
        return f"{done.stdout.rstrip()}\n[The command {done.ending}.]".lstrip("\n")

    def _on_path(self, script: str, path: str, stdin: bytes = b"") -> str:
        if not path.isprintable() or len(path) > 4000:
            raise ToolError("That is not a path.")
        done = self._workshop.sandbox.run(["sh", "-c", script, "sh", path], timeout=30, stdin=stdin)
        if not done.ok:
            raise ToolError(done.stderr.strip() or f"{path}: the command {done.ending}")
        return done.stdout.removesuffix("\n")

    def _read(self, path: str) -> bytes:
        data = self._workshop.sandbox.read(self._on_path('realpath -- "$1"', path), FILE_LIMIT)
        if data is None:
            raise ToolError(f"{path} is missing, a folder, or over {FILE_LIMIT >> 20} MiB.")
        return data

    def _save(self, path: str, data: bytes) -> None:
        self._on_path('mkdir -p -- "$(dirname -- "$1")" && cat > "$1"', path, data)

    def _view(self, view: View) -> str:
        return page(self._read(view.path).decode(errors="replace").replace("\r\n", "\n"), view)

    def _write(self, write: Write) -> str:
        self._save(write.path, write.content.encode(errors="replace"))
        return f"Wrote {write.path}."

    def _edit(self, edit: Edit) -> str:
        data = self._read(edit.path)
        old, new = (text.encode(errors="replace") for text in (edit.old, edit.new))
        if data.count(b"\r\n") > data.count(b"\n") / 2:
            old, new = (t.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for t in (old, new))
        if (times := data.count(old)) != 1:
            advice = "Add the lines around it." if times else "View the file, and copy it exactly."
            raise ToolError(f"`old` occurs {times} times in {edit.path}, not once. {advice}")
        self._save(edit.path, data.replace(old, new))
        return f"Edited {edit.path}."
