"""What an agent program leaves behind, other than its work."""

import re
from contextlib import closing
from dataclasses import dataclass, replace

from pathspec import GitIgnoreSpec

from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import clip
from proofmill.harness.agents.cli_agent import AGENT_SECONDS, CliAgent, configure_cli_agent
from proofmill.harness.agents.install import install_agent
from proofmill.harness.errors import AgentError
from proofmill.harness.record.budget import Budget
from proofmill.harness.record.events import AgentEnded, Emit, LogMessage, Prompted
from proofmill.harness.roles.generator_attempt import AttemptContext, GeneratorSandbox
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.exec.protocol import CommandResult, Sandbox
from proofmill.sandbox.git.tree import Entry, Tree
from proofmill.tasks.settings.model import AgentSettings

_DISPUTE = re.compile(r"[-*\s]*[`*]*([^\s:`*]+)[`*]*\s*:[`*]*\s*(.*)")


def sanitize_changes(
    harvest: CollectedChanges, before: Tree, program: CliAgent
) -> CollectedChanges:
    """The program's own files are dropped in silence. A file with its key is named."""
    droppings = GitIgnoreSpec.from_lines(program.preset.droppings if program.preset else ())
    undone: dict[str, Entry | None] = {}
    left_out = {}
    for path in before.differences(harvest.tree):
        if path not in before and droppings.match_file(path):
            undone[path] = None
            continue
        for name, key in program.keys.items():
            now, then = (tree.read(path) or b"" for tree in (harvest.tree, before))
            if key in path or (key.encode() in now and key.encode() not in then):
                undone[path], left_out[path] = before.get(path), f"it holds the value of {name}"
    return replace(
        harvest,
        tree=harvest.tree.overlay(undone),
        left_out={
            program.redacted(path): why
            for path, why in (harvest.left_out | left_out).items()
            if not droppings.match_file(path)
        },
        ignored=[program.redacted(p) for p in harvest.ignored if not droppings.match_file(p)],
    )


def parse_disputes(text: str, keys: set[str]) -> dict[str, str]:
    """Each `KEY: reason`. A line that starts with no item's key goes on with the reason before."""
    reasons: dict[str, list[str]] = {}
    current: list[str] = []
    for line in text.splitlines():
        if (found := _DISPUTE.fullmatch(line)) and found[1] in keys:
            current, line = reasons.setdefault(found[1], []), found[2]
        current.append(line)
    joined = {key: "\n".join(lines).strip() for key, lines in reasons.items()}
    return {key: reason for key, reason in joined.items() if reason}


# Any program as the generator. The files that it leaves are the attempt.

_DISPUTE_LIMIT = 2**20


@dataclass
class CliAgentGenerator:
    agent: AgentSettings
    runtime: EvaluationRuntime
    budget: Budget
    emit: Emit

    def attempt(self, brief: AttemptContext) -> CollectedChanges:
        settings = self.runtime.settings
        program = configure_cli_agent(self.agent, settings.roles.generator.chosen_model)
        prompt = brief.prompt(settings, program=True)
        self.emit(Prompted(role="generator", system="", text=prompt))

        def equip(environment: str) -> str | None:
            return install_agent(self.runtime.backend, program, environment, self._say)

        variables = program.safe_project_variables(self.runtime.options.variables)
        options = replace(self.runtime.options, network=self.agent.network, variables=variables)
        with closing(GeneratorSandbox(self.runtime, brief, options, equip)) as workshop:
            done, disputed = self._run(program, workshop.sandbox, prompt, brief.iteration)
            harvest = sanitize_changes(workshop.harvest(), brief.progress.tree, program)
        log = program.redacted(done.stdout)
        self.emit(AgentEnded(ending=done.ending, log=brief.stage.keep("agent.log", log)))
        keys = {item.key for task in brief.due for item in task.checklist}
        disputes = parse_disputes(program.redacted(disputed), keys)
        for item, reason in disputes.items():
            brief.dispute(item, reason)
        failure = program.failure(done)
        if failure and harvest.tree == brief.progress.tree and not disputes:
            self.budget.check()
            raise AgentError(f"The agent {failure} and changed nothing.\n{clip(log, 1000)}".strip())
        return harvest

    def _run(
        self, program: CliAgent, sandbox: Sandbox, prompt: str, iteration: int
    ) -> tuple[CommandResult, str]:
        """How it ended, and what it wrote to the file for disputes."""
        self.budget.check()
        own = sandbox.layout.own
        prompt_file, dispute_file = f"{own}/prompt.md", f"{own}/dispute.txt"
        sandbox.write(prompt_file, prompt.encode(errors="replace"))
        sandbox.write(dispute_file, b"")
        ours = {
            "PROOFMILL_PROMPT": prompt_file,
            "PROOFMILL_DISPUTE": dispute_file,
            "PROOFMILL_ITERATION": str(iteration),
        }
        done = sandbox.run(
            program.argv(),
            timeout=max(1, min(AGENT_SECONDS, self.budget.seconds_left)),
            variables=program.variables(sandbox.layout, "generator") | ours,
            merge_output=True,
        )
        disputed = sandbox.read(dispute_file, _DISPUTE_LIMIT) or b""
        return done, disputed.decode("utf-8-sig", "replace")

    def _say(self, text: str) -> None:
        self.emit(LogMessage(text=text))
