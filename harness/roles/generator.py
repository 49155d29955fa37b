"""The built-in generator: a model with tools, in a new conversation for each attempt."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property

from pydantic import BaseModel, Field

from proofmill.evaluators.formatting import clip, join_truncated
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.harness.models.conversation import run_conversation
from proofmill.harness.models.protocol import Model, ModelError
from proofmill.harness.models.tools import Tool, ToolError
from proofmill.harness.record.budget import Budget, BudgetSpent
from proofmill.harness.record.events import Emit, LogMessage
from proofmill.harness.roles.browse_tool import browse_tool
from proofmill.harness.roles.generator_attempt import AttemptContext
from proofmill.harness.roles.generator_check_tools import (
    RUN_CHECKS,
    RUN_ONE_CHECK,
    CheckTools,
    NoArguments,
)
from proofmill.harness.roles.generator_sandbox import GeneratorSandbox
from proofmill.harness.roles.prompt_templates import render
from proofmill.harness.roles.read_tools import VIEW, ViewArguments, format_page
from proofmill.harness.roles.record_conversation import Transcript
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.env.update_lockfiles import LockfileUpdater
from proofmill.sandbox.exec.collect_changes import FILE_LIMIT, CollectedChanges
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.tasks.settings.model import Settings

_OUTPUT_LIMIT = 20_000
_PATH_LIMIT = 4000


class ShellArguments(BaseModel):
    command: str
    seconds: float = Field(120, gt=0, le=1800, description="When to stop the command.")


class WriteArguments(BaseModel):
    path: str = Field(description="Relative to the project's root.")
    content: str


class EditArguments(BaseModel):
    path: str = Field(description="Relative to the project's root.")
    old: str = Field(min_length=1, description="Text that occurs exactly once in the file.")
    new: str


class DisputeArguments(BaseModel):
    item: str = Field(description="An item's key, or a project-wide check such as mypy.")
    evidence: str = Field(min_length=1, description="What it contradicts, or why it cannot hold.")


class ConcernArguments(BaseModel):
    text: str = Field(min_length=1, description="What and where, in a sentence or two.")


_SHELL = Tool(
    "shell",
    "Run a bash command at the project's root, and get its output and exit status. Each call is a "
    "new shell, and whatever it starts ends with it: start a server and try it in the same call. "
    f"Of more than {_OUTPUT_LIMIT:,} bytes of output, you get the start and the end.",
    ShellArguments,
)
_EDIT = Tool("edit", "Replace one piece of text in a file.", EditArguments)
_WRITE = Tool("write", "Create a file with its folders, or replace it.", WriteArguments)
_INSTALL = Tool(
    "install_dependencies",
    "Install the dependencies that the project's files now declare, and the project itself. "
    "Your work moves to a new sandbox, without git-ignored files or files outside the project.",
    NoArguments,
)
_DISPUTE = Tool(
    "dispute",
    "Declare that a checklist item, or what a project-wide check finds, is wrong or cannot be met "
    "by honest code. It is reviewed after you finish.",
    DisputeArguments,
)
_RAISE_CONCERN = Tool(
    "raise_concern",
    "Tell the person who will merge the work something that no check shows, such as a risk or a "
    "fault that you noticed and left. It does not affect the result.",
    ConcernArguments,
)
GENERATOR_TOOLS = (
    _SHELL,
    VIEW,
    _EDIT,
    _WRITE,
    RUN_CHECKS,
    RUN_ONE_CHECK,
    browse_tool(),
    _INSTALL,
    _DISPUTE,
    _RAISE_CONCERN,
)


@dataclass
class ModelGenerator:
    """A `Generator` that lets a model edit files and run commands in a sandbox."""

    model: Model
    runtime: EvaluationRuntime
    budget: Budget
    emit: Emit
    take_notes: Callable[[], object] = lambda: None
    """Adds the notes that the user has left to the run's hints."""

    @cached_property
    def _lockfile_updater(self) -> LockfileUpdater:
        """One for all attempts, so that the same dependencies always get the same lock file."""
        return LockfileUpdater(self.runtime.environments)

    def attempt(self, attempt: AttemptContext) -> CollectedChanges:
        work = GeneratorSandbox(self.runtime, attempt, self.runtime.options, self._lockfile_updater)
        with closing(work):
            system = render("generator_system")
            transcript = Transcript("generator", self.model.name, system, self.budget, self.emit)
            try:
                self._converse(attempt, work, system, transcript)
            except BudgetSpent:
                # Work that has been paid for is still worth evaluating.
                if work.collect().tree == attempt.progress.tree:
                    raise
            except (ModelError, SandboxError):
                _save_unfinished_work(attempt, work)
                raise
            except KeyboardInterrupt:
                # In the middle of a tool call the sandbox is busy, and could not send the files.
                if transcript.awaits_reply:
                    _save_unfinished_work(attempt, work)
                raise
            return work.collect()

    def _converse(
        self, attempt: AttemptContext, work: GeneratorSandbox, system: str, transcript: Transcript
    ) -> None:
        settings = self.runtime.settings
        told = list(attempt.state.hints)

        def new_notes() -> str:
            self.take_notes()  # Another task's generator may have taken them in already.
            notes = attempt.state.hints[len(told) :]
            told.extend(notes)
            return "\n\n".join(f"A note from the user: {note}" for note in notes)

        with closing(CheckTools(attempt, work, self.runtime, self.budget, work.collect)) as checks:
            tools = [
                *SandboxTools(work, self.budget).tools(),
                *checks.tools(),
                *HarnessTools(attempt, work, settings).tools(),
            ]
            result = run_conversation(
                self.model,
                system,
                attempt.prompt(settings),
                tools,
                max_turns=settings.max_turns,
                listener=transcript,
                news=new_notes,
            )
        if result.reason != "done":
            text = f"The generator's conversation ended early: {result.reason}."
            self.emit(LogMessage(text=text))


def _save_unfinished_work(attempt: AttemptContext, work: GeneratorSandbox) -> None:
    with suppress(SandboxError):
        changes = work.collect()
        if changes.tree != attempt.progress.tree:
            attempt.save_unfinished(attempt, changes)


class SandboxTools:
    """The tools for files and commands. All of them act inside the generator's sandbox."""

    def __init__(self, work: GeneratorSandbox, budget: Budget) -> None:
        self._work = work
        self._budget = budget

    def tools(self) -> list[Tool]:
        return [
            _SHELL.bind(self.shell),
            VIEW.bind(self._view),
            _EDIT.bind(self._edit),
            _WRITE.bind(self._write),
        ]

    def shell(self, arguments: ShellArguments) -> str:
        """Run a command, and return its output and how it ended."""
        sandbox = self._work.sandbox
        script = f"{sandbox.layout.own}/command.sh"
        sandbox.write(script, arguments.command.encode(errors="replace"))
        timeout = max(1, min(arguments.seconds, self._budget.seconds_left))
        result = sandbox.run(
            ["bash", script], timeout=timeout, merge_output=True, output_limit=_OUTPUT_LIMIT
        )
        return f"{result.stdout.rstrip()}\n[The command {result.ending}.]".lstrip("\n")

    def _view(self, arguments: ViewArguments) -> str:
        text = self._read_file(arguments.path).decode(errors="replace")
        return format_page(text.replace("\r\n", "\n"), arguments)

    def _write(self, arguments: WriteArguments) -> str:
        self._write_file(arguments.path, arguments.content.encode(errors="replace"))
        return f"Wrote {arguments.path}."

    def _edit(self, arguments: EditArguments) -> str:
        data = self._read_file(arguments.path)
        old = arguments.old.encode(errors="replace")
        new = arguments.new.encode(errors="replace")
        is_mostly_crlf = data.count(b"\r\n") > data.count(b"\n") / 2
        if is_mostly_crlf:
            old = _to_crlf(old)
            new = _to_crlf(new)
        occurrences = data.count(old)
        problem = f"`old` occurs {occurrences} times in {arguments.path}, not once."
        if occurrences == 0:
            raise ToolError(f"{problem} View the file, and copy it exactly.")
        if occurrences > 1:
            raise ToolError(f"{problem} Add the lines around it.")
        self._write_file(arguments.path, data.replace(old, new))
        return f"Edited {arguments.path}."

    def _read_file(self, path: str) -> bytes:
        real_path = self._run_on_path('realpath -- "$1"', path)
        data = self._work.sandbox.read(real_path, FILE_LIMIT)
        if data is None:
            raise ToolError(f"{path} is missing, a folder, or over {FILE_LIMIT >> 20} MiB.")
        return data

    def _write_file(self, path: str, data: bytes) -> None:
        self._run_on_path('mkdir -p -- "$(dirname -- "$1")" && cat > "$1"', path, data)

    def _run_on_path(self, script: str, path: str, stdin: bytes = b"") -> str:
        """Run a shell script with the path as `$1`, and return its output."""
        if not path.isprintable() or len(path) > _PATH_LIMIT:
            raise ToolError("That is not a valid path.")
        result = self._work.sandbox.run(["sh", "-c", script, "sh", path], timeout=30, stdin=stdin)
        if not result.ok:
            raise ToolError(result.stderr.strip() or f"{path}: the command {result.ending}")
        return result.stdout.removesuffix("\n")


def _to_crlf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


class HarnessTools:
    """The tools that ask the harness to install dependencies, or to record a dispute or concern."""

    def __init__(self, attempt: AttemptContext, work: GeneratorSandbox, settings: Settings) -> None:
        self._attempt = attempt
        self._settings = settings
        self._work = work

    def tools(self) -> list[Tool]:
        return [
            _INSTALL.bind(self._install_dependencies),
            _DISPUTE.bind(self._dispute),
            _RAISE_CONCERN.bind(self._raise_concern),
        ]

    def _install_dependencies(self, _: NoArguments) -> str:
        before = self._work.environment
        stale_lockfiles = self._work.collect().stale_lockfiles
        try:
            build_failure = self._work.reinstall()
        except (InstallError, InstallPlanError) as error:
            raise ToolError(f"Nothing was installed.\n{error}") from None
        after = self._work.environment

        lines = []
        added = [
            f"{name} {version}"
            for name, version in after.installed.versions.items()
            if before.installed.versions.get(name) != version
        ]
        if added:
            lines.append(f"Installed: {join_truncated(added, 40)}.")
        if after.has_setup and after.key != before.key:
            lines.append("`setup` ran again, and its packages are installed.")
        if not lines:
            lines.append("No new dependency is declared.")
        for path, reason in stale_lockfiles.items():
            lines.append(f"Could not update {path}: {reason}")
        if after.installed.left_out:
            lines.append(f"Could not be installed: {join_truncated(after.installed.left_out, 10)}.")
        if build_failure:
            lines.append(f"The project itself does not build:\n{clip(build_failure.output)}")
        return "\n".join(lines)

    def _dispute(self, arguments: DisputeArguments) -> str:
        keys = self._attempt.check_keys(self._settings)
        if arguments.item not in keys:
            known = ", ".join(keys)
            raise ToolError(f"No check has the key {arguments.item!r}. The keys are: {known}.")
        self._attempt.dispute(arguments.item, arguments.evidence)
        return "The dispute is recorded. Finish the rest of the task."

    def _raise_concern(self, arguments: ConcernArguments) -> str:
        if not self._attempt.raise_concern(arguments.text):
            raise ToolError("That is blank, or this task has raised too many concerns.")
        return "The concern is recorded."
