"""The built-in generator: a model with tools, in a new conversation for each attempt."""

import contextlib
from contextlib import closing
from dataclasses import dataclass

from pydantic import BaseModel, Field

from proofmill.evaluators.critique import critique
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import clip, join_truncated
from proofmill.harness.models.conversation import ConversationListener, run_conversation
from proofmill.harness.models.protocol import Model, ModelError
from proofmill.harness.models.tools import Tool, ToolError
from proofmill.harness.record.budget import Budget, BudgetSpent
from proofmill.harness.record.events import Emit, LogMessage
from proofmill.harness.roles.generator_attempt import AttemptContext, GeneratorSandbox
from proofmill.harness.roles.prompt_templates import render
from proofmill.harness.roles.read_tools import View, page
from proofmill.harness.roles.transcript import Transcript
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.collect_changes import FILE_LIMIT, CollectedChanges
from proofmill.sandbox.exec.protocol import SandboxError

_RUN_CHECKS = (
    "Judge your files as they are now: the visible items, the tests, mypy, ruff, and `integrity`, "
    "which looks for weakened tests and silenced errors."
)
_INSTALL = (
    "Install the dependencies that the project's files now declare, and the project itself. "
    "Your work moves to a new sandbox, without git-ignored files or files outside the project."
)
_UPDATE = "the update of"
_DISPUTE = "Declare that a checklist item is wrong or impossible. It is looked at once you finish."


class Nothing(BaseModel):
    pass


class _Dispute(BaseModel):
    item: str = Field(description="The item's key.")
    evidence: str = Field(min_length=1, description="What it contradicts, or why it cannot hold.")


@dataclass
class ModelGenerator:
    model: Model
    runtime: EvaluationRuntime
    budget: Budget
    emit: Emit

    def attempt(self, brief: AttemptContext) -> CollectedChanges:
        with closing(GeneratorSandbox(self.runtime, brief, self.runtime.options)) as workshop:
            system = render("generator")
            transcript = Transcript("generator", self.model.name, system, self.budget, self.emit)
            try:
                self._converse(brief, workshop, system, transcript)
            except BudgetSpent:
                # What has been paid for is still worth judging.
                if workshop.harvest().tree == brief.progress.tree:
                    raise
            except (ModelError, SandboxError):
                _save_work(brief, workshop)
                raise
            except KeyboardInterrupt:
                # In the middle of a tool call, the sandbox could not answer.
                if transcript.awaits_reply:
                    _save_work(brief, workshop)
                raise
            return workshop.harvest()

    def _converse(
        self,
        brief: AttemptContext,
        workshop: GeneratorSandbox,
        system: str,
        listener: ConversationListener,
    ) -> None:
        tools = [
            *SandboxTools(workshop, self.budget).tools(),
            Tool("install_dependencies", _INSTALL, Nothing, lambda _: _install(workshop)),
            Tool("run_checks", _RUN_CHECKS, Nothing, lambda _: _run_checks(brief, workshop)),
            Tool("dispute", _DISPUTE, _Dispute, lambda given: _dispute(brief, given)),
        ]
        prompt, turns = brief.prompt(self.runtime.settings), self.runtime.settings.max_turns
        ending = run_conversation(
            self.model, system, prompt, tools, max_turns=turns, listener=listener
        )
        if ending.reason != "done":
            self.emit(
                LogMessage(text=f"The generator's conversation ended early: {ending.reason}.")
            )


def _save_work(brief: AttemptContext, workshop: GeneratorSandbox) -> None:
    with contextlib.suppress(SandboxError):
        if (harvest := workshop.harvest()).tree != brief.progress.tree:
            brief.save_unfinished(brief, harvest)


def _dispute(brief: AttemptContext, given: _Dispute) -> str:
    if not brief.dispute(given.item, given.evidence):
        raise ToolError(f"No item has the key {given.item!r}. The checklist gives the keys.")
    return "Noted. Finish the rest of the task."


def _install(workshop: GeneratorSandbox) -> str:
    before, key = workshop.environment.installed.versions, workshop.environment.key
    undone = {k: why for k, why in workshop.harvest().left_out.items() if k.startswith(_UPDATE)}
    try:
        failure = workshop.reinstall()
    except (InstallError, InstallPlanError) as error:
        raise ToolError(f"Nothing was installed.\n{error}") from None
    installed = workshop.environment.installed
    added = [f"{n} {v}" for n, v in installed.versions.items() if before.get(n) != v]
    lines = [f"Installed: {join_truncated(added, 40)}."] if added else []
    if workshop.environment.has_setup and workshop.environment.key != key:
        lines.append("`setup` ran again, and its packages are installed.")
    lines = lines or ["No new dependency is declared."]
    lines += [f"Not done: {what}: {why}" for what, why in undone.items()]
    if installed.left_out:
        lines.append(f"Could not be installed: {join_truncated(installed.left_out, 10)}.")
    if failure:
        lines.append(f"The project itself does not build:\n{clip(failure.output)}")
    return "\n".join(lines)


def _run_checks(brief: AttemptContext, workshop: GeneratorSandbox) -> str:
    harvest = workshop.harvest()
    verdict = brief.run_visible_checks(brief, harvest)
    if verdict.error:
        raise SandboxError(verdict.error)
    workshop.get_ready()
    lines = [f"{check.key}: {check.status}, {check.summary}" for check in verdict.checks]
    hidden = [item.key for t in brief.due for item in t.checklist if brief.plan.is_hidden(item)]
    lines += (
        [f"Hidden, and run only once you have finished: {join_truncated(hidden, 30)}"]
        if hidden
        else []
    )
    changed = brief.progress.base.differences(harvest.tree)
    lines.append(f"Files that would be committed: {join_truncated(changed, 30) or 'none'}")
    lines += ["", critique(verdict, None, harvest.left_out, harvest.ignored)]
    return "\n".join(lines).strip()


# The generator's tools for files and commands. All of them act inside its sandbox.

_OUTPUT_LIMIT = 20_000
_SHELL = (
    "Run a bash command at the project's root, and get its output and exit status. Each call is a "
    "new shell, and whatever it starts ends with it: start a server and try it in the same call."
)


class ShellArguments(BaseModel):
    command: str
    seconds: float = Field(120, gt=0, le=1800, description="When to stop the command.")


class Write(BaseModel):
    path: str = Field(description="Relative to the project's root.")
    content: str


class Edit(BaseModel):
    path: str = Field(description="Relative to the project's root.")
    old: str = Field(min_length=1, description="Text that occurs exactly once in the file.")
    new: str


class SandboxTools:
    def __init__(self, workshop: GeneratorSandbox, budget: Budget) -> None:
        self._workshop = workshop
        self._budget = budget

    def tools(self) -> list[Tool]:
        return [
            Tool("shell", _SHELL, ShellArguments, self.shell),
            Tool("view", "Show a file, with line numbers.", View, self._view),
            Tool("edit", "Replace one piece of text in a file.", Edit, self._edit),
            Tool("write", "Create a file with its folders, or replace it.", Write, self._write),
        ]

    def shell(self, shell: ShellArguments) -> str:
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
