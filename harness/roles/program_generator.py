"""Any program as the generator. The files that it leaves are the attempt."""

from contextlib import closing
from dataclasses import dataclass, replace

from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import clip
from proofmill.harness.agents.installing import with_program
from proofmill.harness.agents.leavings import disputes_in, without_leavings
from proofmill.harness.agents.program import AGENT_SECONDS, Program, program_for
from proofmill.harness.budget import Budget
from proofmill.harness.errors import AgentError
from proofmill.harness.record.events import AgentEnded, Emit, Prompted, Said
from proofmill.harness.roles.brief import Brief
from proofmill.harness.roles.workshop import Workshop
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.exec.protocol import CommandResult, Sandbox
from proofmill.tasks.settings.model import AgentSettings

_DISPUTE_LIMIT = 2**20


@dataclass
class ProgramGenerator:
    agent: AgentSettings
    runtime: EvaluationRuntime
    budget: Budget
    emit: Emit

    def attempt(self, brief: Brief) -> CollectedChanges:
        settings = self.runtime.settings
        program = program_for(self.agent, settings.roles.generator.chosen_model)
        prompt = brief.prompt(settings, program=True)
        self.emit(Prompted(role="generator", system="", text=prompt))

        def equip(environment: str) -> str | None:
            return with_program(self.runtime.backend, program, environment, self._say)

        variables = program.tolerated(self.runtime.options.variables)
        options = replace(self.runtime.options, network=self.agent.network, variables=variables)
        with closing(Workshop(self.runtime, brief, options, equip)) as workshop:
            done, disputed = self._run(program, workshop.sandbox, prompt, brief.iteration)
            harvest = without_leavings(workshop.harvest(), brief.progress.tree, program)
        log = program.redacted(done.stdout)
        self.emit(AgentEnded(ending=done.ending, log=brief.stage.keep("agent.log", log)))
        keys = {item.key for task in brief.due for item in task.checklist}
        disputes = disputes_in(program.redacted(disputed), keys)
        for item, reason in disputes.items():
            brief.dispute(item, reason)
        failure = program.failure(done)
        if failure and harvest.tree == brief.progress.tree and not disputes:
            self.budget.check()
            raise AgentError(f"The agent {failure} and changed nothing.\n{clip(log, 1000)}".strip())
        return harvest

    def _run(
        self, program: Program, sandbox: Sandbox, prompt: str, iteration: int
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
        self.emit(Said(text=text))
