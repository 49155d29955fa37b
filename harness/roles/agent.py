"""Any program as the generator. The files that it leaves are the attempt."""

import os
from contextlib import closing
from dataclasses import dataclass, replace

from proofmill.evaluators.lab import Lab
from proofmill.evaluators.wording import clip
from proofmill.harness.budget import Budget
from proofmill.harness.errors import AgentError
from proofmill.harness.record.events import AgentEnded, Emit, Prompted
from proofmill.harness.roles.brief import Brief
from proofmill.harness.roles.workshop import Workshop
from proofmill.sandbox.harvest import Harvest
from proofmill.tasks.errors import InputError
from proofmill.tasks.role_settings import Agent

AGENT_SECONDS = 3600
_SHORTEST_SECRET = 8


def passed_variables(agent: Agent) -> dict[str, str]:
    if missing := [name for name in agent.env if name not in os.environ]:
        raise InputError(
            f"The agent is to be given {missing[0]}, which is not set. Export it first."
        )
    return {name: os.environ[name] for name in agent.env}


@dataclass
class ProgramGenerator:
    agent: Agent
    lab: Lab
    budget: Budget
    emit: Emit

    def attempt(self, brief: Brief) -> Harvest:
        prompt, passed = brief.prompt(self.lab.settings), passed_variables(self.agent)
        self.emit(Prompted(role="generator", system="", text=prompt))
        options = replace(self.lab.options, network=self.agent.network)
        with closing(Workshop(self.lab, brief, options)) as workshop:
            prompt_file = f"{workshop.sandbox.layout.own}/prompt.md"
            workshop.sandbox.write(prompt_file, prompt.encode(errors="replace"))
            ours = {"PROOFMILL_PROMPT": prompt_file, "PROOFMILL_ITERATION": str(brief.iteration)}
            done = workshop.sandbox.run(
                ["sh", "-c", self.agent.command],
                timeout=max(1, min(AGENT_SECONDS, self.budget.seconds_left)),
                variables=passed | ours,
                merge_output=True,
            )
            harvest = workshop.harvest()
        log = done.stdout
        for name, value in passed.items():
            log = log.replace(value, f"${name}") if len(value) >= _SHORTEST_SECRET else log
        self.emit(AgentEnded(ending=done.ending, log=brief.stage.keep("agent.log", log)))
        if not done.ok and harvest.tree == brief.progress.tree:
            self.budget.check()
            raise AgentError(
                f"The agent {done.ending} and changed nothing.\n{clip(log, 1000)}".strip()
            )
        return harvest
